//! Whether a task gains by putting its rows together by key before it sends them.

use penstock_plan::{Estimate, Task};

pub struct Payoff {
    /// About how many rows the task will get.
    task_rows: f64,
    window_rows: usize,
    rows_before: usize,
    /// Since the last verdict.
    rows: usize,
    new_keys: usize,
}

impl Payoff {
    pub fn new(input: Estimate, task: &Task) -> Self {
        let batch_rows = task.settings.batch_rows;
        let task_rows = (input.rows / task.partitions as u64).max(batch_rows as u64 * 16) as f64;
        Self { task_rows, window_rows: batch_rows.div_ceil(2), rows_before: 0, rows: 0, new_keys: 0 }
    }

    /// Notes a batch, and says whether to go on.
    pub fn goes_on(&mut self, rows: usize, new_keys: usize) -> bool {
        /// With fewer new keys than this among the rows, it pays however many keys there are.
        const HARMLESS_SHARE: f64 = 0.35;
        /// A partial state is larger than a row, and is handled twice.
        const ROWS_PER_KEY: f64 = 4.0;
        self.rows += rows;
        self.new_keys += new_keys;
        if self.rows < self.window_rows {
            return true;
        }
        // After n rows drawn evenly from k keys, the next has a new key with a chance of exp(-n / k).
        let seen = (self.rows_before + self.rows / 2) as f64;
        let share_that_pays = (-seen * ROWS_PER_KEY / self.task_rows).exp().max(HARMLESS_SHARE);
        let pays = self.new_keys as f64 <= self.rows as f64 * share_that_pays;
        (self.rows_before, self.rows, self.new_keys) = (self.rows_before + self.rows, 0, 0);
        pays
    }
}
