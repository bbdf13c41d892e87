//! Repairs `to_timestamp` and its variants. DataFusion's versions lose the time zone when they read a column of text,
//! and one takes a whole number of seconds for a wall-clock time.

use std::sync::Arc;

use arrow::array::{Array, make_array};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};

const NAME: &str = "to_timestamp";

/// The repaired function if it is one of these, and else the function as it is.
pub(crate) fn repaired(function: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    match function.name().starts_with(NAME) {
        true => Arc::new(ZonedToTimestamp(function.as_ref().clone()).into()),
        false => function,
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ZonedToTimestamp(ScalarUDF);

impl ScalarUDFImpl for ZonedToTimestamp {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn with_updated_config(&self, config: &ConfigOptions) -> Option<ScalarUDF> {
        Some(Self(self.0.inner().with_updated_config(config)?).into())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if let [seconds] = &mut call.args[..]
            && self.name() == NAME
            && seconds.data_type().is_integer()
        {
            *seconds = seconds.cast_to(&DataType::Timestamp(TimeUnit::Second, Some(tarn_parquet::UTC.into())), None)?;
        }
        let promised = call.return_type().clone();
        Ok(match self.0.inner().invoke_with_args(call)? {
            ColumnarValue::Array(instants) => {
                ColumnarValue::Array(make_array(instants.to_data().into_builder().data_type(promised).build()?))
            }
            scalar => scalar,
        })
    }
}
