//! The package `matrix`. An operation leaves its operands alone and gives a new matrix.

use penstock_base::{Diagnostic, Reservation, Result};

use super::Package;
use crate::missing::{self, MISSING};
use crate::native::{BigInt, functions};
use crate::runtime::Machine;
use crate::runtime::arrays::{Array, MAX_ELEMENTS};
use crate::value::Value;

struct Matrix {
    rows: usize,
    columns: usize,
    /// Row by row.
    cells: Vec<f64>,
    _memory: Reservation,
}

macro_rules! methods {
    (
        each [$($each:ident $of_one:expr;)*]
        paired [$($paired:ident $of_two:expr;)*]
        tests [$($test:ident $all:ident $any:ident $holds:expr;)*]
        $($others:tt)*
    ) => {
        pub const PACKAGE: Package = Package {
            name: "matrix",
            methods: FUNCTIONS,
            state: "it uses a matrix",
            makes: &["copy", "trans", "mult", "inverse", $(stringify!($each),)* $(stringify!($paired),)* $(stringify!($test)),*],
            ..Package::PLAIN
        };

        functions! {
            $($others)*
            $(fn $each(machine: &mut Machine, this: BigInt) -> Result<BigInt> {
                combine(machine, this, this, |x, _| $of_one(x))
            })*
            $(fn $paired(machine: &mut Machine, this: BigInt, other: BigInt) -> Result<BigInt> {
                combine(machine, this, other, |x, y| if x.is_nan() || y.is_nan() { MISSING } else { $of_two(x, y) })
            })*
            $(
                fn $test(machine: &mut Machine, this: BigInt, other: BigInt) -> Result<BigInt> {
                    combine(machine, this, other, |x, y| u8::from($holds(x, y)).into())
                }

                fn $all(machine: &mut Machine, this: BigInt, other: BigInt) -> Result<bool> {
                    Ok(pairs(get(machine, this)?, get(machine, other)?)?.2.all(|(x, y)| $holds(x, y)))
                }

                fn $any(machine: &mut Machine, this: BigInt, other: BigInt) -> Result<bool> {
                    Ok(pairs(get(machine, this)?, get(machine, other)?)?.2.any(|(x, y)| $holds(x, y)))
                }
            )*
        }
    };
}

methods! {
    each [
        abs f64::abs;
        exp libm::exp;
        floor f64::floor;
        log libm::log;
        sqrt f64::sqrt;
    ]
    paired [
        add |x, y| x + y;
        sub |x, y| x - y;
        emult |x, y| x * y;
        ediv |x, y| x / y;
        emax f64::max;
        emin f64::min;
        emod libm::fmod;
        epow libm::pow;
    ]
    tests [
        eq all_eq any_eq |x, y| missing::compare(x, y).is_eq();
        ne all_ne any_ne |x, y| missing::compare(x, y).is_ne();
        lt all_lt any_lt |x, y| missing::compare(x, y).is_lt();
        le all_le any_le |x, y| missing::compare(x, y).is_le();
        gt all_gt any_gt |x, y| missing::compare(x, y).is_gt();
        ge all_ge any_ge |x, y| missing::compare(x, y).is_ge();
        and all_and any_and |x, y| is_true(x) && is_true(y);
        or all_or any_or |x, y| is_true(x) || is_true(y);
    ]

    /// Filled with zeros.
    fn new(machine: &mut Machine, rows: f64, columns: f64) -> Result<BigInt> {
        let matrix = Matrix::zeros(machine, rows as usize, columns as usize)?;
        machine.add_built_in(matrix)
    }

    #[names("new")]
    fn from_array(machine: &mut Machine, array: &Array, rows: f64, columns: f64) -> Result<BigInt> {
        let mut matrix = Matrix::zeros(machine, rows as usize, columns as usize)?;
        read(array, &mut matrix.cells)?;
        machine.add_built_in(matrix)
    }

    fn rows(machine: &mut Machine, this: BigInt) -> Result<usize> {
        Ok(get(machine, this)?.rows)
    }

    fn cols(machine: &mut Machine, this: BigInt) -> Result<usize> {
        Ok(get(machine, this)?.columns)
    }

    #[names("in")]
    fn read_row(machine: &mut Machine, this: BigInt, array: &Array, row: f64) -> Result<()> {
        read(array, machine.instances.built_in::<Matrix>(this)?.row(row)?)
    }

    #[names("out")]
    fn write_row(machine: &mut Machine, this: BigInt, array: &Array, row: f64) -> Result<()> {
        write(machine.instances.built_in::<Matrix>(this)?.row(row)?, array)
    }

    #[names("toarray", "tovararray")]
    fn write_all(machine: &mut Machine, this: BigInt, array: &Array) -> Result<()> {
        write(&get(machine, this)?.cells, array)
    }

    fn copy(machine: &mut Machine, this: BigInt) -> Result<BigInt> {
        combine(machine, this, this, |x, _| x)
    }

    fn trans(machine: &mut Machine, this: BigInt) -> Result<BigInt> {
        let matrix = get(machine, this)?;
        let mut result = Matrix::zeros(machine, matrix.columns, matrix.rows)?;
        for (index, &cell) in matrix.cells.iter().enumerate() {
            result.cells[index % matrix.columns * matrix.rows + index / matrix.columns] = cell;
        }
        machine.add_built_in(result)
    }

    fn mult(machine: &mut Machine, this: BigInt, other: BigInt) -> Result<BigInt> {
        let (left, right) = (get(machine, this)?, get(machine, other)?);
        if left.columns != right.rows {
            return Err(mismatch(left, right));
        }
        let mut product = Matrix::zeros(machine, left.rows, right.columns)?;
        for (sums, factors) in product.cells.chunks_mut(right.columns).zip(left.cells.chunks(left.columns)) {
            machine.cancel.check()?;
            for (&factor, row) in factors.iter().zip(right.cells.chunks(right.columns)) {
                add_multiple(sums, factor, row);
            }
        }
        product.finish(machine)
    }

    fn det(machine: &mut Machine, this: BigInt) -> Result<f64> {
        Ok(invert(machine, get(machine, this)?)?.1)
    }

    fn inverse(machine: &mut Machine, this: BigInt) -> Result<BigInt> {
        let singular = || Diagnostic::data("the matrix has no inverse, since it is singular or has missing values");
        invert(machine, get(machine, this)?)?.0.ok_or_else(singular)?.finish(machine)
    }
}

impl Matrix {
    fn zeros(machine: &Machine, rows: usize, columns: usize) -> Result<Self> {
        let count = rows.saturating_mul(columns);
        if !(1..=MAX_ELEMENTS).contains(&count) {
            let message = format!("a matrix has from 1 to {MAX_ELEMENTS} elements, and cannot be {rows} by {columns}");
            return Err(Diagnostic::data(message));
        }
        let _memory = machine.budget.reserve(count * size_of::<f64>(), "a matrix")?;
        Ok(Self { rows, columns, cells: vec![0.0; count], _memory })
    }

    fn row(&mut self, number: f64) -> Result<&mut [f64]> {
        let outside = || Diagnostic::data(format!("the matrix has rows 1 to {}, and no row {number}", self.rows));
        self.cells.chunks_mut(self.columns).nth((number as usize).wrapping_sub(1)).ok_or_else(outside)
    }

    /// Makes an instance of it. No value is ever infinite.
    fn finish(mut self, machine: &mut Machine) -> Result<BigInt> {
        self.cells.iter_mut().filter(|cell| cell.is_infinite()).for_each(|cell| *cell = MISSING);
        machine.add_built_in(self)
    }
}

fn get<'a>(machine: &'a Machine, handle: BigInt) -> Result<&'a Matrix> {
    // One turn of a loop over a large matrix is slow.
    machine.cancel.check()?;
    machine.instances.shared_built_in(handle)
}

fn is_true(x: f64) -> bool {
    x != 0.0 && !x.is_nan()
}

fn mismatch(left: &Matrix, right: &Matrix) -> Diagnostic {
    let [left, right] = [left, right].map(|matrix| format!("{} by {}", matrix.rows, matrix.columns));
    Diagnostic::data(format!("the sizes of the matrices, {left} and {right}, do not fit this operation"))
}

fn check_count(array: &Array, needed: usize) -> Result<()> {
    match array.cells().count() {
        found if found == needed => Ok(()),
        found => Err(Diagnostic::data(format!("the matrix needs an array of {needed} elements, not {found}"))),
    }
}

fn read(array: &Array, cells: &mut [f64]) -> Result<()> {
    check_count(array, cells.len())?;
    cells.iter_mut().zip(array.cells()).for_each(|(cell, from)| *cell = from.with(|value| value.to_double()));
    Ok(())
}

fn write(cells: &[f64], array: &Array) -> Result<()> {
    check_count(array, cells.len())?;
    cells.iter().zip(array.cells()).try_for_each(|(&cell, to)| to.set(Value::Double(cell)))
}

/// The size of the result, and the cells that meet in each of its own. A single row or column is repeated to fit.
fn pairs<'a>(left: &'a Matrix, right: &'a Matrix) -> Result<(usize, usize, impl Iterator<Item = (f64, f64)> + 'a)> {
    let (rows, columns) = (left.rows.max(right.rows), left.columns.max(right.columns));
    let fits = |matrix: &Matrix| [1, rows].contains(&matrix.rows) && [1, columns].contains(&matrix.columns);
    if !fits(left) || !fits(right) || rows * columns > left.cells.len().max(right.cells.len()) {
        return Err(mismatch(left, right));
    }
    let at = move |matrix: &Matrix, index: usize| {
        matrix.cells[index / columns % matrix.rows * matrix.columns + index % columns % matrix.columns]
    };
    Ok((rows, columns, (0..rows * columns).map(move |index| (at(left, index), at(right, index)))))
}

fn combine(machine: &mut Machine, left: BigInt, right: BigInt, operation: fn(f64, f64) -> f64) -> Result<BigInt> {
    let (rows, columns, pairs) = pairs(get(machine, left)?, get(machine, right)?)?;
    let mut result = Matrix::zeros(machine, rows, columns)?;
    result.cells.iter_mut().zip(pairs).for_each(|(cell, (x, y))| *cell = operation(x, y));
    result.finish(machine)
}

fn add_multiple(sums: &mut [f64], factor: f64, row: &[f64]) {
    sums.iter_mut().zip(row).for_each(|(sum, cell)| *sum += factor * cell);
}

/// The inverse, if there is one, and the determinant, by Gauss-Jordan elimination with the largest pivots.
fn invert(machine: &Machine, matrix: &Matrix) -> Result<(Option<Matrix>, f64)> {
    let size = matrix.rows;
    if matrix.columns != size {
        return Err(Diagnostic::data(format!("the matrix is {size} by {}, and so not square", matrix.columns)));
    }
    if matrix.cells.iter().any(|cell| cell.is_nan()) {
        return Ok((None, MISSING));
    }
    // Each row has the identity's beside it, and is weighed by its largest cell so that its scale does not matter.
    let mut both = Matrix::zeros(machine, size, 2 * size)?;
    let mut rows: Vec<(&mut [f64], f64)> = both.cells.chunks_mut(2 * size).map(|row| (row, 0.0)).collect();
    for (index, ((row, scale), cells)) in rows.iter_mut().zip(matrix.cells.chunks(size)).enumerate() {
        row[..size].copy_from_slice(cells);
        row[size + index] = 1.0;
        *scale = cells.iter().fold(f64::MIN_POSITIVE, |largest, cell| largest.max(cell.abs()));
    }
    let mut determinant = 1.0;
    for column in 0..size {
        machine.cancel.check()?;
        let weight = |index: usize| rows[index].0[column].abs() / rows[index].1;
        let best = (column..size).max_by(|&a, &b| weight(a).total_cmp(&weight(b))).unwrap_or(column);
        if weight(best) <= f64::EPSILON * size as f64 {
            return Ok((None, 0.0));
        }
        rows.swap(column, best);
        let pivot_row = std::mem::take(&mut rows[column].0);
        let pivot = pivot_row[column];
        determinant *= if best == column { pivot } else { -pivot };
        pivot_row.iter_mut().for_each(|cell| *cell /= pivot);
        for (row, _) in rows.iter_mut().filter(|(row, _)| !row.is_empty()) {
            add_multiple(row, -row[column], pivot_row);
        }
        rows[column].0 = pivot_row;
    }
    let mut inverse = Matrix::zeros(machine, size, size)?;
    inverse.cells.chunks_mut(size).zip(rows).for_each(|(cells, (row, _))| cells.copy_from_slice(&row[size..]));
    Ok((Some(inverse), determinant))
}

#[cfg(test)]
mod tests {
    use crate::tests::log_of_init;

    fn log(statements: &str) -> String {
        let globals = "dcl package matrix m r v; dcl double a[2, 2] b[2, 2] pair[2] x;";
        log_of_init(globals, &format!("a := (0, 2, 4, 6); m = _new_ matrix(a, 2, 2); {statements}"))
    }

    #[test]
    fn operations_give_new_matrices() {
        let show = "r.toarray(b); put b[*];";
        assert_eq!(log(&format!("r = m.inverse(); {show} r = r.mult(m); {show}")), "-0.75 0.25 0.5 0\n1 0 0 1\n");
        assert_eq!(log(&format!("r = m.trans(); r = r.ediv(m); {show} x = m.det(); put x;")), ". 2 0.5 1\n-8\n");
        let row = "v = _new_ matrix(1, 2); pair := (1, 10); v.in(pair, 1);";
        assert_eq!(log(&format!("{row} r = m.add(v); {show} r = m.lt(v); {show}")), "1 12 5 16\n1 1 0 1\n");
    }

    #[test]
    fn what_does_not_fit_is_an_error() {
        assert_eq!(log("m.out(pair, 3);"), "error: the matrix has rows 1 to 2, and no row 3\n");
        assert_eq!(log("m.toarray(pair);"), "error: the matrix needs an array of 4 elements, not 2\n");
        assert!(log("v = _new_ matrix(3, 3); r = m.mult(v);").contains("2 by 2 and 3 by 3"));
        assert!(log("v = _new_ matrix(3, 3); r = v.inverse();").contains("has no inverse"));
        assert!(log("v = _new_ matrix(1e9, 1e9);").contains("cannot be 1000000000 by 1000000000"));
    }
}
