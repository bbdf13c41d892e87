//! Functions that the repairs put into plans.

use std::hash::{Hash, Hasher};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// A name, and what it computes. A plan is spread over replicas only if `register_functions` has all its kernels.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kernel {
    name: &'static str,
    compute: fn(&[ArrayRef]) -> Result<ArrayRef>,
    /// The type of the result, from that of the first argument.
    result: fn(&DataType) -> DataType,
}

impl Kernel {
    /// One that returns the type of its first argument.
    pub(super) const fn new(name: &'static str, compute: fn(&[ArrayRef]) -> Result<ArrayRef>) -> Self {
        Self { name, compute, result: DataType::clone }
    }

    pub(super) const fn returning(self, result: fn(&DataType) -> DataType) -> Self {
        Self { result, ..self }
    }

    pub(super) fn function(self) -> ScalarUDF {
        ScalarUDF::new_from_impl(Function { kernel: self, signature: Signature::variadic_any(Volatility::Immutable) })
    }

    pub(super) fn call(self, arguments: Vec<Expr>) -> Expr {
        self.function().call(arguments)
    }

    /// For one that takes any number of arguments from left to right: `f(f(a, b), c)` becomes `f(a, b, c)`. DataFusion's
    /// time to plan nested calls grows with the cube of their depth.
    pub(super) fn chain(self, mut arguments: Vec<Expr>) -> Expr {
        if let Some(Expr::ScalarFunction(inner)) = arguments.first_mut()
            && inner.name() == self.name
        {
            let earlier = std::mem::take(&mut inner.args);
            arguments.splice(..1, earlier);
        }
        self.call(arguments)
    }
}

#[derive(Debug)]
struct Function {
    kernel: Kernel,
    signature: Signature,
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.kernel.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok((self.kernel.result)(&arguments[0]))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, self.kernel.compute)
    }
}

/// Computes with arrays of one length. The result is a single value if all arguments are.
pub(super) fn on_arrays(
    arguments: &[ColumnarValue],
    compute: impl FnOnce(&[ArrayRef]) -> Result<ArrayRef>,
) -> Result<ColumnarValue> {
    let result = compute(&ColumnarValue::values_to_arrays(arguments)?)?;
    let is_scalar = arguments.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
    Ok(if is_scalar {
        ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?)
    } else {
        ColumnarValue::Array(result)
    })
}
