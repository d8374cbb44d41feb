//! Calling the functions of DataFusion's library.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, TimeUnit};
use arrow::error::ArrowError;
use datafusion_common::{DataFusionError, ScalarValue};
use datafusion_expr::type_coercion::functions::fields_with_udf;
use datafusion_expr::{ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF};
use penstock_base::{Diagnostic, Result, columns, types, words};

use crate::bind::describe;
use crate::node::{Computed, Failing, Node, Value, plain};
use crate::planner::{OPTIONS, diagnose};

/// A call that has a result for every row.
pub(super) fn total(function: Arc<ScalarUDF>, arguments: Vec<Node>) -> Result<Node> {
    call(function, arguments, Failing::Never)
}

/// A call that may give an error for some rows.
pub(super) fn partial(function: Arc<ScalarUDF>, arguments: Vec<Node>) -> Result<Node> {
    let name = function.name().to_owned();
    call(function, arguments, Failing::as_error(move |values| format!("{name}({}) has no value", values.join(", "))))
}

fn call(function: Arc<ScalarUDF>, arguments: Vec<Node>, failing: Failing) -> Result<Node> {
    let given: Vec<FieldRef> = arguments.iter().map(|node| columns::field("", node.data_type.clone())).collect();
    let fields = fields_with_udf(&given, function.as_ref()).map_err(|_| {
        let given: Vec<String> = arguments.iter().map(describe).collect();
        Diagnostic::invalid(format!("`{}` does not take {}", function.name(), given.join(" and ")))
    })?;
    let constant = |(node, field): (&Node, &FieldRef)| {
        let scalar = |value: &ArrayRef| ScalarValue::try_from_array(value, 0)?.cast_to(field.data_type());
        node.as_constant().map(scalar).transpose().map_err(diagnose)
    };
    let constants = arguments.iter().zip(&fields).map(constant).collect::<Result<Vec<_>>>()?;
    let scalar_arguments: Vec<_> = constants.iter().map(Option::as_ref).collect();
    let return_field = function
        .return_field_from_args(ReturnFieldArgs { arg_fields: &fields, scalar_arguments: &scalar_arguments })
        .map_err(diagnose)?;
    let data_type = match return_field.data_type() {
        whole if whole.is_signed_integer() => DataType::Int64,
        DataType::Timestamp(TimeUnit::Second | TimeUnit::Millisecond, zone) => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        other => types::canonical(other),
    };
    Ok(Node::call(arguments, data_type.clone(), failing, move |values| {
        let exactly = CastOptions { safe: false, ..CastOptions::default() };
        let argument = |index: usize| match &constants[index] {
            Some(constant) => Ok(ColumnarValue::Scalar(constant.clone())),
            None => cast_with_options(&values[index].array, fields[index].data_type(), &exactly).map(Into::into),
        };
        let number_rows = Value::rows(values);
        let result = function.invoke_with_args(ScalarFunctionArgs {
            args: (0..values.len()).map(argument).collect::<Computed<_>>()?,
            arg_fields: fields.clone(),
            number_rows,
            return_field: return_field.clone(),
            config_options: OPTIONS.clone(),
        });
        let failure = |error: DataFusionError| ArrowError::ComputeError(words::clipped(&plain(&error.message())));
        cast_with_options(
            &result.and_then(|result| result.into_array(number_rows)).map_err(failure)?,
            &data_type,
            &exactly,
        )
    }))
}
