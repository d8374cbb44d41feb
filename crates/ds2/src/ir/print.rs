//! The IR as text, for tests and for whoever works on a pass.

use std::fmt::{self, Write};

use super::{Binary, Exit, Expr, Feed, Program, Statement, VariableId};
use crate::missing;

impl fmt::Display for Program {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for function in self.functions.iter().filter(|function| !function.blocks.is_empty()) {
            let parameters: Vec<_> = function.parameters.iter().map(|&parameter| self.name(parameter)).collect();
            writeln!(out, "{}({})", function.name, parameters.join(", "))?;
            for (number, block) in function.blocks.iter().enumerate() {
                writeln!(out, "  b{number}:")?;
                block.statements.iter().try_for_each(|statement| writeln!(out, "    {}", self.statement(statement)))?;
                writeln!(out, "    {}", self.exit(&block.exit))?;
            }
        }
        Ok(())
    }
}

impl Program {
    fn name(&self, variable: VariableId) -> String {
        match self.variables[variable].name.as_str() {
            "" => format!("%{variable}"),
            name => name.to_owned(),
        }
    }

    fn statement(&self, statement: &Statement) -> String {
        match statement {
            Statement::Assign(target, value) | Statement::Perform(target, value) => {
                format!("{} = {}", self.name(*target), self.expr(value))
            }
            Statement::Bind(target, value) => format!("{} => {}", self.name(*target), self.expr(value)),
            Statement::Store { address, value } => format!("*{} = {}", self.expr(address), self.expr(value)),
            Statement::Evaluate(value) => self.expr(value),
            Statement::Invoke(invoke) => {
                let mut line = invoke.result.map(|result| self.name(result) + " = ").unwrap_or_default();
                if let Some(instance) = &invoke.instance {
                    _ = write!(line, "{}.", self.expr(instance));
                }
                format!("{line}{}({})", self.functions[invoke.function].name, self.list(&invoke.arguments))
            }
            Statement::Output(output) => format!("output {output}"),
            Statement::Poll => "poll".to_owned(),
            Statement::Access { reads, .. } => format!("access {}", self.name(*reads)),
        }
    }

    fn exit(&self, exit: &Exit) -> String {
        match exit {
            Exit::Jump(target) => format!("goto b{target}"),
            Exit::Branch(test, [yes, no]) => format!("if {} goto b{yes} else b{no}", self.expr(test)),
            Exit::Read(input, [row, none]) => format!("if read {input} goto b{row} else b{none}"),
            Exit::Return(value) => format!("return {}", self.list(value.as_slice())).trim_end().to_owned(),
            Exit::Stop => "stop".to_owned(),
            Exit::Suspend => "suspend".to_owned(),
        }
    }

    fn list(&self, exprs: &[Expr]) -> String {
        exprs.iter().map(|expr| self.expr(expr)).collect::<Vec<_>>().join(", ")
    }

    fn expr(&self, expr: &Expr) -> String {
        match expr {
            Expr::Whole(i64::MIN) | Expr::Wide(i128::MIN) | Expr::Bytes(None) => "null".to_owned(),
            Expr::Float(bits) => match (expr.as_number(), missing::letter(f64::from_bits(*bits))) {
                (Some(number), _) => format!("{number:?}"),
                (None, letter) => format!(".{}", String::from_iter(letter.map(char::from))),
            },
            Expr::Whole(value) => value.to_string(),
            Expr::Wide(value) => format!("{value}n"),
            Expr::Bytes(Some(bytes)) => format!("'{}'", bytes.escape_ascii()),
            Expr::Get(variable) => self.name(*variable),
            Expr::Address(variable) => format!("&{}", self.name(*variable)),
            Expr::Field(instance, field) => format!("&{}.{}", self.expr(instance), self.name(*field)),
            Expr::Element { array_and_index: pair, .. } => format!("&{}[{}]", self.expr(&pair[0]), self.expr(&pair[1])),
            Expr::Load(_, address) => format!("*{}", self.expr(address)),
            Expr::Feed(input, feed) => match &self.inputs[*input].feeds[*feed] {
                Feed::Column(name, _) => format!("in{input}.{name}"),
                Feed::Leaf(nodes) => format!("in{input}.Leaf({} tests)", nodes.len()),
                other => format!("in{input}.{other:?}"),
            },
            Expr::Ready => "ready".to_owned(),
            Expr::Pick(constants, index) => format!("[{}][{}]", self.list(constants), self.expr(index)),
            Expr::Unary(operation, operand) => format!("{operation:?}({})", self.expr(operand)),
            Expr::Binary(Binary::Compare(comparison), pair) => format!("{comparison:?}({})", self.list(&pair[..])),
            Expr::Binary(operation, pair) => format!("{operation:?}({})", self.list(&pair[..])),
            Expr::Call(call) => format!("{}({})", call.function.names[0], self.list(&call.arguments)),
        }
    }
}
