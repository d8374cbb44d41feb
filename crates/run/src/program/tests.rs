use std::sync::Arc;

use parking_lot::Mutex;
use penstock_base::Result;
use penstock_plan::{Engine, Event, Execution, Inline};
use tempfile::TempDir;

use super::ProgramFile;
use crate::{Options, RunSpec, Session};

/// Runs each task with a plan that it has made afresh, as a task in another process would.
struct Afresh;

impl Engine for Afresh {
    fn name(&self) -> &'static str {
        "afresh"
    }

    fn run(&self, execution: &mut Execution) -> Result<()> {
        let spec = (execution.environment.spec)();
        execution.run_stages(&Inline, |stage| {
            (0..stage.partitions).try_for_each(|partition| {
                let plan = RunSpec::plan(&spec)?;
                plan.stages[stage.number].prepare(&stage.context, &plan.steps)?;
                stage.accept(stage.run_task_of(&plan.stages[stage.number], partition)).map(drop)
            })
        })
    }
}

/// A folder that is the library `lot`, and holds the table `Cars`.
struct Lot(TempDir);

impl Lot {
    fn new() -> Self {
        let lot = Self(TempDir::new().unwrap());
        lot.write("Cars.csv", b"make,price\nVolvo,30\nFiat,12\nVolvo,41\n");
        lot
    }

    fn write(&self, name: &str, contents: &[u8]) {
        std::fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn open(&self, program: &[u8]) -> (Session, ProgramFile) {
        self.write("program.sas", program);
        let (path, folder) = (self.0.path().join("program.sas"), self.0.path().display().to_string());
        let options = Options {
            libraries: [("lot".to_owned(), self.0.path().to_owned())].into(),
            params: [("make".to_owned(), "Fi'at".to_owned())].into(),
            settings: [("temp_dir".to_owned(), folder)].into(),
            ..Options::default()
        };
        (Session::new(&path, None, &options, &[Arc::new(Afresh)]).unwrap(), ProgramFile::open(&path).unwrap())
    }

    /// The log's lines and then the errors, separated by ` / `.
    fn run(&self, program: impl AsRef<[u8]>) -> String {
        let ((mut session, file), lines) = (self.open(program.as_ref()), Arc::new(Mutex::new(Vec::new())));
        let log = lines.clone();
        session.observer =
            Arc::new(move |event| log.lock().extend(if let Event::Log(line) = event { Some(line) } else { None }));
        let errors = session.run_program(&file).errors;
        Vec::from_iter(lines.lock().drain(..).chain(errors.iter().map(|error| error.message.clone()))).join(" / ")
    }

    fn files(&self) -> String {
        let names = std::fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names = Vec::from_iter(names.filter(|name| name != "program.sas"));
        names.sort();
        names.join(" ")
    }
}

#[test]
fn later_blocks_see_earlier_tables_and_only_the_libraries_last() {
    let lot = Lot::new();
    let program = "%put first; data dear; set LOT.cars; if price > 20; run;
        proc sort data=dear; by descending price; run;
        proc ds2; data lot.Best; dcl double price having format dollar7.2; method run(); set dear; end; enddata; run; quit;
        %put then; proc print data=lot.best; var make price; run;";
    assert_eq!(lot.run(program), "first / then / Obs  make    price /   1  Volvo  $41.00 /   2  Volvo  $30.00");
    assert_eq!(lot.files(), "Best.parquet Cars.csv");
    assert_eq!(lot.run(program), "the table `lot.Best` exists already");
    assert_eq!(lot.run("data lot.BEST; set lot.best; put make; stop; run;"), "Volvo");
    assert_eq!(lot.files(), "Best.parquet Cars.csv");
}

#[test]
fn a_failure_in_a_later_block_publishes_nothing() {
    let lot = Lot::new();
    let first = "data lot.copy; set lot.cars; put price; run;";
    let failing =
        "data _null_; dcl int w[2]; method run(); set lot.copy; put 'at' make; w[price - 29] = 1; end; enddata;";
    assert_eq!(
        lot.run(format!("{first} {failing}")),
        "30 / 12 / 41 / at Volvo / at Fiat / the subscript -17 is outside the array's bounds, 1 to 2"
    );
    assert_eq!(lot.run(format!("{first} data b; set lot.cpoy; run;")), "there is no table `lot.cpoy`");
    assert_eq!(lot.files(), "Cars.csv");
}

#[test]
fn a_table_is_one_file_of_its_own_library() {
    let lot = Lot::new();
    assert_eq!(lot.run("data lot.cars; x = 1; run;"), "`lot.cars` would be written as Parquet, beside Cars.csv");
    assert_eq!(lot.run("data lot.\"../up\"; method run(); end; enddata;"), "`lot.../up` cannot be the name of a file");
    assert_eq!(lot.run("data _null_; set yard.cars; run;"), "there is no library `yard`");
    lot.write("cars.tsv", b"a\n1\n");
    assert_eq!(
        lot.run("libname yard '.'; data _null_; set yard.cars; run;"),
        "`yard.cars` could be any of `Cars.csv`, `cars.tsv`"
    );
}

#[test]
fn packages_and_threads_outlive_their_program_until_they_are_dropped() {
    let lot = Lot::new();
    let definitions =
        "proc ds2; package lot.tax; method gross(double net) returns double; return net * 1.5; end; endpackage;
        thread lot.priced; dcl package lot.tax tax(); method init(); put 'thread'; end;
          method run(); set lot.cars; price = tax.gross(price); end; endthread; run; quit;";
    assert_eq!(lot.run(definitions), "");
    assert_eq!(lot.files(), "Cars.csv priced.thread.ds2 tax.package.ds2");
    assert_eq!(lot.run(definitions), "the package `lot.tax` exists already");
    let reader = "data _null_; dcl thread lot.priced t; method init(); put 'data'; end; method run(); set from t; put price; end;";
    assert_eq!(lot.run(reader), "data / thread / 45 / 18 / 61.5");
    assert_eq!(lot.run("proc ds2; drop package lot.tax; run; quit;"), "");
    assert_eq!(lot.run(reader), "there is no package `lot.tax`");
}

#[test]
fn queries_read_libraries() {
    let program = "proc sql; create table totals as select make, sum(price) as total from lot.cars where make <> \"Fiat\" group by make; quit;
        proc ds2; data; method run(); set {select c.price, t.total from lot.cars c join work.totals t on c.make = t.make}; end; run; quit;";
    assert_eq!(Lot::new().run(program), "price  total /    30     71 /    41     71");
}

#[test]
fn parameters_stay_text_and_western_files_are_read() {
    let lot = Lot::new();
    lot.write("more.sas", b"put 'caf\xe9';");
    assert_eq!(lot.run("data _null_; method init(); put ${make}; %include 'more.sas'; end; enddata;"), "Fi'at / café");
}

#[test]
fn explaining_names_the_case_and_writes_nothing() {
    let lot = Lot::new();
    let (session, file) = lot.open(
        b"data lot.copy; set lot.cars; run; proc ds2 ds2accel=yes;
          thread t; dcl double n; method run(); set lot.copy; by make; n + 1; end; endthread;
          data lot.counted; dcl thread t t; method run(); set from t; end; enddata; run; quit;",
    );
    let checked = session.check_program(&file);
    assert_eq!(checked.problems, []);
    let expected =
        "case 4: the thread `t` has 64 copies, which get rows by `make`, since `n` keeps its value from row to row";
    assert!(checked.plans[1].to_string().contains(expected), "{}", checked.plans[1]);
    assert_eq!(lot.files(), "Cars.csv");
}

#[test]
fn special_missing_values_that_become_null_are_counted() {
    let lot = Lot::new();
    let (session, file) = lot.open(b"data lot.copy; set lot.cars; if price > 20 then code = .a; run;");
    let report = session.run_program(&file);
    let messages = Vec::from_iter(report.messages.iter().map(|message| message.message.as_str()));
    assert!(messages.contains(&"2 special missing values in `code` became null"), "{messages:?} {:?}", report.errors);
}

#[test]
fn catalogues_are_opened_where_sas_would_look() {
    let lot = Lot::new();
    lot.write("Formats.sas7bcat", b"damaged");
    lot.write("codes.sas7bcat", b"damaged");
    let run = |start: &str| lot.run(format!("{start} data _null_; put 'ran'; run;"));
    assert_eq!(run("options fmtsearch=(absent lot.absent) nodate;"), "ran");
    assert!(run("libname library '.';").ends_with("Formats.sas7bcat as a catalogue of SAS formats"));
    assert!(run("options fmtsearch=(LOT.Codes);").ends_with("codes.sas7bcat as a catalogue of SAS formats"));
}

#[test]
fn a_block_that_writes_nothing_still_runs() {
    let (lot, expected) = (Lot::new(), "the subscript 30 is outside the array's bounds, 1 to 2");
    assert_eq!(lot.run("data _null_; dcl int w[2]; method init(); w[30] = 1; end; enddata;"), expected);
    let body = "dcl int w[2]; method run(); set lot.cars; w[price] = 1; end;";
    assert_eq!(lot.run(format!("data _null_; {body} enddata;")), expected);
    let reader = "data _null_; dcl thread t t; method run(); set from t; end; enddata;";
    assert_eq!(lot.run(format!("thread t; {body} endthread; {reader}")), expected);
}

#[test]
fn labels_are_headings_on_request() {
    let program = "data a; x = 1; y = 2; label x = 'Size'; run; proc print noobs label; run; proc print noobs; run;";
    assert_eq!(Lot::new().run(program), "Size  y /    1  2 / x  y / 1  2");
}
