//! Expressions and calls.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::Ieee64;
use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Value};

use super::SiteInfo;
use super::function::{Held, Translator, machine_types};
use super::layout::{FEEDS, Place, ROW, SCRATCH, SITES};
use crate::ir::{Binary, Call, Expr, Unary};
use crate::missing::MISSING;
use crate::native::{Function, Site, Slot};
use crate::runtime::cells::cell_words;
use crate::runtime::helper;
use crate::syntax::ast::Comparison;
use crate::types::{Form, Type};

/// The words of an array that compiled code reads, after its length.
const ARRAY_CELLS: usize = 1;
const ARRAY_IS_LIST: usize = 2;

impl Translator<'_, '_> {
    pub fn value(&mut self, expr: &Expr) -> Held {
        match expr {
            Expr::Float(bits) => Held::float(self.builder.ins().f64const(Ieee64::with_bits(*bits))),
            Expr::Whole(value) => Held::whole(self.constant(*value)),
            Expr::Wide(_) | Expr::Bytes(_) => {
                let [first, second] = constant_slot(expr).0.map(|word| self.constant(word as i64));
                Held {
                    form: if let Expr::Wide(_) = expr { Form::Wide } else { Form::Bytes },
                    first,
                    second: Some(second),
                }
            }
            Expr::Get(variable) => self.get(*variable),
            Expr::Address(variable) => {
                let (record, word) = self.cell(*variable);
                Held::whole(self.offset(record, word))
            }
            Expr::Field(instance, field) => {
                let Place::Field(word) = self.unit.layout.places[*field] else {
                    unreachable!("a field is in its instance")
                };
                let instance = self.value(instance).first;
                Held::whole(self.offset(instance, word))
            }
            Expr::Element { array_and_index, form, is_list } => {
                let [array, index] = array_and_index.each_ref().map(|operand| self.value(operand).first);
                Held::whole(self.element(array, index, *form, *is_list))
            }
            Expr::Load(form, address) => {
                let address = self.value(address).first;
                self.load(*form, address, 0)
            }
            Expr::Feed(input, feed) => self.feed(*input, *feed),
            Expr::Pick(constants, index) => self.pick(constants, index),
            Expr::Unary(Unary::Finite, operand) => {
                let value = self.value(operand).first;
                Held::float(self.finite(value))
            }
            Expr::Unary(Unary::ToFloat { nullable }, operand) => {
                let whole = self.value(operand).first;
                Held::float(self.widen(whole, *nullable))
            }
            Expr::Ready
            | Expr::Unary(Unary::IsAbsent | Unary::IsPlainMissing, _)
            | Expr::Binary(Binary::Compare(_), _) => {
                let (test, is_inverted) = self.test(expr);
                let truth = self.builder.ins().uextend(I64, test);
                Held::whole(self.builder.ins().bxor_imm_u(truth, i64::from(is_inverted)))
            }
            Expr::Binary(operation, pair) => {
                let [left, right] = pair.each_ref().map(|operand| self.value(operand));
                Held { first: self.arithmetic(*operation, left, right.first), ..left }
            }
            Expr::Call(call) => self.call(call),
        }
    }

    fn arithmetic(&mut self, operation: Binary, left: Held, right: Value) -> Value {
        let instruction = self.builder.ins();
        match (operation, left.form == Form::Float) {
            (Binary::Add, true) => instruction.fadd(left.first, right),
            (Binary::Subtract, true) => instruction.fsub(left.first, right),
            (_, true) => instruction.fmul(left.first, right),
            (Binary::Add, false) => instruction.iadd(left.first, right),
            (Binary::Subtract, false) => instruction.isub(left.first, right),
            (_, false) => instruction.imul(left.first, right),
        }
    }

    /// An infinity less itself is a NaN, and any other number less itself is 0.
    pub fn finite(&mut self, value: Value) -> Value {
        let zero = self.builder.ins().fsub(value, value);
        self.builder.ins().fadd(value, zero)
    }

    fn widen(&mut self, whole: Value, nullable: bool) -> Value {
        let number = self.builder.ins().fcvt_from_sint(F64, whole);
        if !nullable {
            return number;
        }
        let is_null = self.builder.ins().icmp_imm_s(IntCC::Equal, whole, i64::MIN);
        let missing = self.builder.ins().f64const(MISSING);
        self.builder.ins().select(is_null, missing, number)
    }

    pub fn branch(&mut self, test: &Expr, [yes, no]: [Block; 2]) {
        let (test, is_inverted) = self.test(test);
        let (yes, no) = if is_inverted { (no, yes) } else { (yes, no) };
        self.builder.ins().brif(test, yes, &[], no, &[]);
    }

    /// A value that is not 0 if the expression holds, or if it does not when the flag is set.
    fn test(&mut self, expr: &Expr) -> (Value, bool) {
        match expr {
            Expr::Ready => (self.ready(), false),
            Expr::Unary(Unary::IsAbsent, operand) => {
                let value = self.value(operand);
                (self.is_absent(value), false)
            }
            Expr::Unary(Unary::IsPlainMissing, operand) => {
                let value = self.value(operand);
                let bits = self.builder.ins().bitcast(I64, MemFlagsData::new(), value.first);
                let letter = self.builder.ins().bxor_imm_s(bits, f64::INFINITY.to_bits() as i64);
                let has_no_letter =
                    self.builder.ins().icmp_imm_s(IntCC::UnsignedGreaterThan, letter, i64::from(u8::MAX));
                let is_missing = self.is_absent(value);
                (self.builder.ins().band(is_missing, has_no_letter), false)
            }
            Expr::Binary(Binary::Compare(comparison), pair) => {
                let [left, right] = pair.each_ref().map(|operand| self.value(operand));
                if left.form == Form::Float {
                    self.compare_floats(*comparison, left.first, right.first)
                } else {
                    (self.builder.ins().icmp(signed(*comparison), left.first, right.first), false)
                }
            }
            _ => (self.value(expr).first, false),
        }
    }

    /// "Less" is "not greater or equal", which makes a missing left side the lower.
    pub fn compare_floats(&mut self, comparison: Comparison, left: Value, right: Value) -> (Value, bool) {
        let (condition, is_inverted) = match comparison {
            Comparison::Equal => (FloatCC::Equal, false),
            Comparison::NotEqual => (FloatCC::NotEqual, false),
            Comparison::Less => (FloatCC::GreaterThanOrEqual, true),
            Comparison::LessOrEqual => (FloatCC::GreaterThan, true),
            Comparison::Greater => (FloatCC::GreaterThan, false),
            Comparison::GreaterOrEqual => (FloatCC::GreaterThanOrEqual, false),
        };
        (self.builder.ins().fcmp(condition, left, right), is_inverted)
    }

    pub fn is_absent(&mut self, value: Held) -> Value {
        match (value.form, value.second) {
            (Form::Float, _) => self.builder.ins().fcmp(FloatCC::Unordered, value.first, value.first),
            (Form::Bytes, _) => self.builder.ins().icmp_imm_s(IntCC::Equal, value.first, 0),
            // No decimal of 38 digits has the high word of `i128::MIN`.
            (_, high) => self.builder.ins().icmp_imm_s(IntCC::Equal, high.unwrap_or(value.first), i64::MIN),
        }
    }

    fn ready(&mut self) -> Value {
        let (ask, known) = (self.cold_block(), self.builder.create_block());
        let (_, is_in_batch) = self.next_row(0);
        let yes = self.constant(1);
        self.builder.ins().brif(is_in_batch, known, &[yes.into()], ask, &[]);
        self.builder.switch_to_block(ask);
        let answer = self.call_helper("is_ready", None, None);
        self.builder.ins().jump(known, &[answer.into()]);
        let answer = self.builder.append_block_param(known, I64);
        self.builder.switch_to_block(known);
        answer
    }

    fn element(&mut self, array: Value, index: Value, form: Form, is_list: Option<bool>) -> Value {
        let cells = self.load(Form::Whole, array, ARRAY_CELLS).first;
        let own = self.indexed(cells, index, cell_words(form));
        if is_list == Some(false) {
            return own;
        }
        // No cell is smaller than an address, so this lies within either kind of array.
        let entry = self.indexed(cells, index, 1);
        let member = self.load(Form::Whole, entry, 0).first;
        if is_list == Some(true) {
            return member;
        }
        let is_list = self.load(Form::Whole, array, ARRAY_IS_LIST).first;
        self.builder.ins().select(is_list, member, own)
    }

    fn feed(&mut self, input: usize, feed: usize) -> Held {
        let words = self.unit.layout.readers[input];
        let (row, start) = (self.word(words + ROW), self.word(words + FEEDS + feed));
        let Some(form) = self.unit.program.inputs[input].feeds[feed].form() else {
            let address = self.builder.ins().iadd(start, row);
            return Held::whole(self.builder.ins().uload8(I64, MemFlagsData::trusted(), address, 0));
        };
        let address = self.indexed(start, row, machine_types(form).len());
        self.load(form, address, 0)
    }

    fn pick(&mut self, constants: &[Expr], index: &Expr) -> Held {
        let form = constants[0].constant_form().expect("only constants are picked");
        let words = machine_types(form).len();
        let table: Vec<u64> =
            constants.iter().flat_map(|constant| constant_slot(constant).0.into_iter().take(words)).collect();
        let (start, index) = (self.constant(table.as_ptr() as i64), self.value(index).first);
        self.unit.constants.push(table);
        let address = self.indexed(start, index, words);
        self.load(form, address, 0)
    }

    fn call(&mut self, call: &Call) -> Held {
        let arguments: Vec<Held> = call.arguments.iter().map(|argument| self.value(argument)).collect();
        let constants = call
            .arguments
            .iter()
            .take(64)
            .rev()
            .fold(0, |bits, argument| bits << 1 | u64::from(argument.is_constant()));
        let site = SiteInfo { types: call.types.clone(), constants, origin: call.origin };
        let Some(inline) = call.inline.filter(|_| self.unit.optimise) else {
            return self.call_native(call.function, &arguments, site, call.result, call.can_fail);
        };
        let (quick, is_unusual) = self.inline(inline, &arguments);
        let (aside, next) = (self.cold_block(), self.builder.create_block());
        let result = self.builder.append_block_param(next, machine_types(call.result)[0]);
        self.builder.ins().brif(is_unusual, aside, &[], next, &[quick.into()]);
        self.builder.switch_to_block(aside);
        let thorough = self.call_native(call.function, &arguments, site, call.result, call.can_fail);
        self.builder.ins().jump(next, &[thorough.first.into()]);
        self.builder.switch_to_block(next);
        Held { first: result, ..thorough }
    }

    /// Calls one of the runtime's helpers, which take a number or nothing and give an integer.
    pub fn call_helper(&mut self, name: &str, number: Option<usize>, origin: Option<usize>) -> Value {
        let argument = number.map(|number| Held::whole(self.constant(number as i64)));
        let site = SiteInfo { types: Vec::from_iter(number.map(|_| Type::BigInt)), constants: 0, origin };
        let function = helper(name);
        self.call_native(function, argument.as_slice(), site, Form::Whole, function.can_fail).first
    }

    fn call_native(
        &mut self,
        function: &Function,
        arguments: &[Held],
        site: SiteInfo,
        result: Form,
        can_fail: bool,
    ) -> Held {
        arguments
            .iter()
            .enumerate()
            .for_each(|(index, &argument)| self.store(argument, self.state, SCRATCH + 2 * index));
        let sites = self.word(SITES);
        let address = self.builder.ins().iadd_imm_s(sites, (self.unit.sites.len() * size_of::<Site>()) as i64);
        self.unit.sites.push(site);
        let (entry, slots) = (self.constant(function.entry as usize as i64), self.offset(self.state, SCRATCH));
        let call = self.builder.ins().call_indirect(self.native_signature, entry, &[address, slots]);
        if can_fail {
            let (status, next) = (self.builder.inst_results(call)[0], self.builder.create_block());
            self.builder.ins().brif(status, self.failed, &[], next, &[]);
            self.builder.switch_to_block(next);
        }
        let result = self.load(result, self.state, SCRATCH);
        self.charge(function, arguments, result);
        result
    }
}

fn constant_slot(constant: &Expr) -> Slot {
    match constant {
        Expr::Float(bits) => Slot([*bits, 0]),
        Expr::Whole(value) => Slot::of_whole(Some(*value)),
        Expr::Wide(value) => Slot::of_wide(Some(*value)),
        Expr::Bytes(Some(bytes)) => Slot::of_bytes(bytes),
        _ => Slot::default(),
    }
}

fn signed(comparison: Comparison) -> IntCC {
    match comparison {
        Comparison::Equal => IntCC::Equal,
        Comparison::NotEqual => IntCC::NotEqual,
        Comparison::Less => IntCC::SignedLessThan,
        Comparison::LessOrEqual => IntCC::SignedLessThanOrEqual,
        Comparison::Greater => IntCC::SignedGreaterThan,
        Comparison::GreaterOrEqual => IntCC::SignedGreaterThanOrEqual,
    }
}
