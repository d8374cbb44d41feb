use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use penstock_base::{Cancel, Result};

use super::{Accumulator, State};

#[derive(Default)]
pub struct Count(Vec<i64>);

impl Accumulator for Count {
    fn resize(&mut self, groups: usize) {
        self.0.resize(groups, 0);
    }

    fn update(&mut self, ids: &[u32], _: &ArrayRef) -> Result<()> {
        match self.0.as_mut_slice() {
            [only] => *only += ids.len() as i64,
            counts => ids.iter().for_each(|&id| counts[id as usize] += 1),
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.finish(&Cancel::default())?])
    }

    fn merge(&mut self, ids: &[u32], state: &mut State) -> Result<()> {
        let [counts] = state.take();
        let counts = counts.as_primitive::<Int64Type>().values();
        ids.iter().zip(counts).for_each(|(&id, count)| self.0[id as usize] += count);
        Ok(())
    }

    fn finish(&mut self, _: &Cancel) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from(std::mem::take(&mut self.0))))
    }

    fn bytes(&self) -> usize {
        size_of_val(self.0.as_slice())
    }
}
