use std::fs;

use tempfile::TempDir;

use super::*;

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn staging(folder: &TempDir, files: &[&str], text: &str) -> Publication {
    let publication = Publication::default();
    for name in files {
        publication.file(&folder.path().join(name)).unwrap().write_all(text.as_bytes()).unwrap();
    }
    publication
}

fn contents(folder: &TempDir) -> [String; 2] {
    ["a", "b"].map(|name| fs::read_to_string(folder.path().join(name)).unwrap())
}

/// Ends a run of two outputs as a crash would, after it has written so many journals and made so many renames.
fn crash(journals: usize, renames: usize) -> TempDir {
    let folder = TempDir::new().unwrap();
    staging(&folder, &["a", "b"], "old").commit(&Cancel::default()).unwrap();
    let mut state = staging(&folder, &["a", "b"], "new").0.into_inner();
    let journal = state.prepare(&Cancel::default()).unwrap();
    journal
        .record(&mut state.outputs.iter_mut().map(|output| &mut output.claim).take(journals).collect::<Vec<_>>())
        .unwrap();
    state.outputs.iter().take(renames).for_each(|output| fs::rename(&output.path, &output.claim.target).unwrap());
    state.outputs.iter_mut().for_each(|output| output.claim.is_promised = true);
    folder
}

#[test]
fn a_run_that_does_not_commit_leaves_nothing_behind() {
    let folder = TempDir::new().unwrap();
    drop(staging(&folder, &["new/deep/a", "new/b"], "rows"));
    assert_eq!(names(folder.path()), [""; 0]);
}

#[test]
fn a_second_run_is_refused_at_once() {
    let folder = TempDir::new().unwrap();
    let first = staging(&folder, &["a", "b"], "first");
    let error = Publication::default().file(&folder.path().join("x/../a")).err().unwrap();
    assert!(error.message.starts_with("another run is writing"), "{error}");
    first.commit(&Cancel::default()).unwrap();
    assert_eq!((contents(&folder), names(folder.path()).len()), (["first", "first"].map(String::from), 2));
}

#[test]
fn after_a_crash_at_any_point_the_next_run_leaves_all_outputs_old_or_all_new() {
    for (journals, renames, expected) in [(0, 0, "old"), (1, 0, "old"), (2, 0, "new"), (2, 1, "new"), (2, 2, "new")] {
        for order in [["a", "b"], ["b", "a"]] {
            let folder = crash(journals, renames);
            let next = staging(&folder, &order, "never committed");
            assert_eq!(next.take_notes().len(), usize::from(journals == 2 && renames < 2));
            drop(next);
            assert_eq!(contents(&folder), [expected; 2], "{journals} journals, {renames} renames");
            assert_eq!(names(folder.path()), ["a", "b"]);
        }
    }
}

#[test]
fn a_folder_is_replaced_whole_but_never_with_someone_elses_file_in_it() {
    let folder = TempDir::new().unwrap();
    let target = folder.path().join("parts/");
    for parts in [3, 1] {
        let publication = Publication::default();
        publication.folder(&target).unwrap();
        (0..parts).for_each(|_| drop(publication.part(&target, "csv").unwrap()));
        publication.commit(&Cancel::default()).unwrap();
        assert_eq!(names(&target).len(), parts);
    }
    fs::write(target.join("thesis.doc"), "").unwrap();
    assert!(Publication::default().folder(&target).unwrap_err().message.contains("thesis.doc"));
    assert_eq!(names(folder.path()), ["parts"]);
}

#[test]
fn a_link_and_the_permissions_of_the_old_file_are_kept() {
    use std::os::unix::fs::PermissionsExt;
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("b"), "old").unwrap();
    fs::set_permissions(folder.path().join("b"), fs::Permissions::from_mode(0o600)).unwrap();
    std::os::unix::fs::symlink("b", folder.path().join("a")).unwrap();
    staging(&folder, &["a"], "new").commit(&Cancel::default()).unwrap();
    assert_eq!(contents(&folder), ["new"; 2]);
    assert_eq!(folder.path().join("b").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
