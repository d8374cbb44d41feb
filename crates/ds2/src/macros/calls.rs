//! References to variables, and calls of the user's macros.

use std::collections::BTreeMap;
use std::sync::Arc;

use penstock_base::words::{clipped, count};
use penstock_base::{Diagnostic, Result};

use super::functions::FUNCTIONS;
use super::output::Output;
use super::quoting::split_arguments;
use super::run::{Flow, Processor, check_size};
use super::scan::name_length;
use super::statements::STATEMENTS;
use super::tree::{Call, Macro};
use super::variables::Scope;
use crate::source::{Source, Span};

impl Processor<'_> {
    /// One pass turns `&&` into `&` and `&name.` into its value. What that leaves is scanned again.
    pub fn reference(&mut self, written: &str, source: &Arc<Source>, span: Span, out: &mut Output) -> Result<()> {
        let (mut resolved, mut rest, mut has_changed) = (String::new(), written, false);
        while let Some((before, after)) = rest.split_once('&') {
            resolved.push_str(before);
            let name = &after[..name_length(after)];
            if let Some(value) = self.value(&name.to_ascii_lowercase())? {
                resolved.push_str(&value);
                check_size(resolved.len())?;
                (rest, has_changed) = (after[name.len()..].strip_prefix('.').unwrap_or(&after[name.len()..]), true);
            } else {
                resolved.push('&');
                rest = after.strip_prefix('&').inspect(|_| has_changed = true).unwrap_or(after);
            }
        }
        if has_changed {
            return self.rescan(&(resolved + rest), source, span, out);
        }
        self.warn_of_unknown_variable(&written[1..=name_length(&written[1..])], source, span);
        out.substitute(written, source, span);
        Ok(())
    }

    pub fn warn_of_unknown_variable(&mut self, name: &str, source: &Source, span: Span) {
        let name = clipped(name);
        let warning = |processor: &Self| {
            Diagnostic::warning(format!("there is no macro variable `{name}`"))
                .hint("set it with `%let`, or if `&` means AND, put a blank after it")
                .suggest(&name, processor.variables.names())
        };
        self.warn(warning, source, span);
    }

    /// Of a variable of the user's, or of one that is always there.
    pub fn value(&mut self, name: &str) -> Result<Option<String>> {
        if let Some(value) = self.variables.get(name) {
            return Ok(Some(value.to_owned()));
        }
        let mut now = |call| self.system_function(call).map(|text| text.trim().to_owned());
        Ok(Some(match name {
            "sysdate" => now("today(), date7.")?,
            "sysdate9" => now("today(), date9.")?,
            "sysday" => now("today(), downame.")?,
            "systime" => now("time(), tod5.")?,
            "sysmacroname" => self.variables.innermost().name.to_ascii_uppercase(),
            "sysindex" => self.calls_made.to_string(),
            // A run stops at its first failure, so any step that is reached follows only successes.
            "syserr" | "syscc" | "sysrc" | "sqlrc" => "0".to_owned(),
            _ => return Ok(None),
        }))
    }

    pub fn call(&mut self, call: &Call, source: &Arc<Source>, span: Span, out: &mut Output) -> Result<()> {
        let Some((called, home)) = self.macros.get(&call.name).cloned() else {
            return self.call_built_in(call, source, span, out);
        };
        let given = call.arguments.as_ref().filter(|_| called.parameters.is_some());
        let given = given.map_or(Ok(String::new()), |(_, inside)| self.text(inside, source))?;
        let values = self.bind(&called, &home, &given)?;
        self.calls_made += 1;
        self.variables.enter(Scope { name: called.name.clone(), has_in_operator: called.has_in_operator, values });
        // A macro's text has no blanks at either end, so that it can be part of a name.
        let (start, skipped_blanks) = (out.text.len(), std::mem::replace(&mut out.skips_blanks, true));
        let flow = self.run(&called.body, &home, out);
        self.variables.leave();
        let flow = flow.map_err(|mut problem| {
            problem.excerpts.truncate(2);
            source.mark(problem, span)
        });
        if let Flow::Goto(label) = flow? {
            return Err(Diagnostic::invalid(format!("the macro `{}` cannot reach a label `%{label}:`", called.name)));
        }
        out.trim_end(start);
        out.skips_blanks &= skipped_blanks;
        if called.parameters.is_none() { self.write_arguments(call, source, span, out) } else { Ok(()) }
    }

    fn call_built_in(&mut self, call: &Call, source: &Arc<Source>, span: Span, out: &mut Output) -> Result<()> {
        let name = call.name.as_str();
        if FUNCTIONS.contains(&name) {
            let Some((_, inside)) = &call.arguments else {
                return Err(Diagnostic::invalid(format!("`%{name}` needs its arguments in parentheses")));
            };
            let text = self.text(inside, source)?;
            return self.function(name, &text, source, span, out);
        }
        let unknown = |processor: &Self| {
            let known = processor.macros.keys().map(String::as_str).chain(FUNCTIONS).chain(STATEMENTS);
            Diagnostic::invalid(format!(
                "`%{}` is neither a macro of this program nor one that is supported",
                clipped(name)
            ))
            .suggest(&clipped(name), known)
        };
        if !call.is_in_quotes {
            return Err(unknown(self));
        }
        self.warn(|processor| unknown(processor).severity(penstock_base::Severity::Warning), source, span);
        out.copy(source, Span { end: span.start + 1 + name.len() as u32, ..span });
        self.write_arguments(call, source, span, out)
    }

    /// Writes parentheses that turned out not to belong to the call.
    fn write_arguments(&mut self, call: &Call, source: &Arc<Source>, span: Span, out: &mut Output) -> Result<()> {
        if let Some((opening, inside)) = &call.arguments {
            out.copy(source, *opening);
            self.run(inside, source, out)?;
            out.copy(source, Span { start: span.end - 1, ..span });
        }
        Ok(())
    }

    fn bind(&mut self, called: &Macro, home: &Arc<Source>, given: &str) -> Result<BTreeMap<String, String>> {
        let parameters = called.parameters.as_deref().unwrap_or_default();
        let (mut values, mut positional) = (BTreeMap::new(), parameters.iter().filter(|known| known.default.is_none()));
        for argument in split_arguments(given) {
            self.spend(parameters.len())?;
            let (name, rest) = argument.split_at(name_length(argument));
            let (parameter, value) = match rest.trim_start().strip_prefix('=').filter(|_| !name.is_empty()) {
                Some(value) => {
                    let parameter = parameters.iter().find(|known| known.name.eq_ignore_ascii_case(name));
                    let unknown = || {
                        Diagnostic::invalid(format!("the macro `{}` has no parameter `{}`", called.name, clipped(name)))
                            .hint("to pass text that holds `=`, put it in `%str()`")
                            .suggest(&clipped(name), parameters.iter().map(|known| known.name.as_str()))
                    };
                    (parameter.ok_or_else(unknown)?, value.trim())
                }
                None => match positional.next() {
                    Some(parameter) => (parameter, argument),
                    None if argument.is_empty() => continue,
                    None => return Err(too_many_arguments(called)),
                },
            };
            values.insert(parameter.name.clone(), value.to_owned());
        }
        for parameter in parameters {
            self.spend(super::STEP_WORK)?;
            if !values.contains_key(&parameter.name) {
                let default = self.text(parameter.default.as_deref().unwrap_or_default(), home)?;
                values.insert(parameter.name.clone(), default.trim().to_owned());
            }
        }
        Ok(values)
    }
}

fn too_many_arguments(called: &Macro) -> Diagnostic {
    let positional = called.parameters.iter().flatten().filter(|parameter| parameter.default.is_none()).count();
    Diagnostic::invalid(format!(
        "the macro `{}` takes {} by position",
        called.name,
        count(positional as u64, "argument")
    ))
    .hint("to pass text that holds a comma, put it in `%str()`")
}
