//! Short cuts past a call. Tests compare each with the function that it stands for, by turning them off.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, Value};

use super::function::{Held, Translator};
use crate::ir::{Binary, Inline};
use crate::types::Form;

impl Translator<'_, '_> {
    /// The result for ordinary arguments, and whether these are not.
    pub fn inline(&mut self, inline: Inline, arguments: &[Held]) -> (Value, Value) {
        let (left, right) = (arguments[0].first, arguments[1].first);
        match inline {
            Inline::Whole(operation) => {
                let (result, overflows) = match operation {
                    Binary::Add => self.builder.ins().sadd_overflow(left, right),
                    Binary::Subtract => self.builder.ins().ssub_overflow(left, right),
                    _ => self.builder.ins().smul_overflow(left, right),
                };
                // Null is the lowest integer, so one test of the lowest of the three finds it.
                let lowest = self.builder.ins().smin(left, right);
                let lowest = self.builder.ins().smin(lowest, result);
                let has_null = self.is_absent(Held::whole(lowest));
                (result, self.builder.ins().bor(overflows, has_null))
            }
            Inline::Compare(comparison) => {
                let (test, is_inverted) = self.compare_floats(comparison, left, right);
                let truth = self.builder.ins().uextend(I64, test);
                (self.builder.ins().bxor_imm_u(truth, i64::from(is_inverted)), self.has_missing(left, right))
            }
            Inline::Maximum | Inline::Minimum => {
                let (low, high) = if inline == Inline::Minimum { (left, right) } else { (right, left) };
                let takes_left = self.builder.ins().fcmp(FloatCC::LessThan, low, high);
                (self.builder.ins().select(takes_left, left, right), self.has_missing(left, right))
            }
            Inline::Sum | Inline::Divide => {
                let result = if inline == Inline::Sum {
                    self.builder.ins().fadd(left, right)
                } else {
                    self.builder.ins().fdiv(left, right)
                };
                let zero_if_finite = self.builder.ins().fsub(result, result);
                (result, self.has_missing(zero_if_finite, zero_if_finite))
            }
            Inline::Fit(largest) if arguments[0].form == Form::Float => {
                let (size, limit) = (self.builder.ins().fabs(left), self.builder.ins().f64const(largest as f64));
                let fits = self.builder.ins().fcmp(FloatCC::LessThan, size, limit);
                (self.builder.ins().fcvt_to_sint_sat(I64, left), self.builder.ins().bxor_imm_u(fits, 1))
            }
            Inline::Fit(largest) => {
                let shifted = self.builder.ins().iadd_imm_s(left, largest);
                (left, self.builder.ins().icmp_imm_s(IntCC::UnsignedGreaterThan, shifted, largest.wrapping_mul(2)))
            }
            Inline::Subscript => {
                let offset = self.builder.ins().isub(left, right);
                (offset, self.builder.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, offset, arguments[2].first))
            }
        }
    }

    fn has_missing(&mut self, left: Value, right: Value) -> Value {
        self.builder.ins().fcmp(FloatCC::Unordered, left, right)
    }
}
