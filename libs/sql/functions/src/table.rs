//! The functions that a dialect's statements call by name.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use datafusion::common::config::ConfigOptions;
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::{AggregateUDF, Documentation, ScalarUDF, WindowUDF};

use crate::{Kernel, aggregates, sizes, to_timestamp};

/// Functions by each of their names, in lower case.
pub struct FunctionTable {
    scalar: HashMap<String, Arc<ScalarUDF>>,
    aggregate: HashMap<String, Arc<AggregateUDF>>,
    window: HashMap<String, Arc<WindowUDF>>,
}

macro_rules! by_name {
    ($functions:expr) => {
        HashMap::from_iter($functions.into_iter().flat_map(|function| {
            let names = function.aliases().iter().cloned().chain([function.name().to_owned()]);
            Vec::from_iter(names.map(|name| (name, function.clone())))
        }))
    };
}

impl FunctionTable {
    /// The functions of the `datafusion` dialect.
    pub fn datafusion() -> &'static Self {
        static TABLE: LazyLock<FunctionTable> = LazyLock::new(|| FunctionTable {
            scalar: by_name!(
                SessionStateDefaults::default_scalar_functions()
                    .into_iter()
                    .map(to_timestamp::repaired)
                    .map(sizes::bounded)
            ),
            aggregate: by_name!(SessionStateDefaults::default_aggregate_functions()),
            window: by_name!(SessionStateDefaults::default_window_functions()),
        });
        &TABLE
    }

    /// A scalar function. Some, such as `now`, take their time zone from `config`.
    pub fn scalar(&self, name: &str, config: &ConfigOptions) -> Option<Arc<ScalarUDF>> {
        let function = self.scalar.get(name)?;
        Some(function.inner().with_updated_config(config).map_or_else(|| function.clone(), Arc::new))
    }

    /// An aggregate function.
    pub fn aggregate(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.aggregate.get(name).cloned()
    }

    /// A function that only a window can have.
    pub fn window(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.window.get(name).cloned()
    }

    /// What DataFusion's manual says of a function.
    pub fn manual(&self, name: &str) -> Option<Documentation> {
        let scalar = || self.scalar.get(name)?.documentation();
        let others = || {
            self.aggregate.get(name).map_or_else(|| self.window.get(name)?.documentation(), |own| own.documentation())
        };
        scalar().or_else(others).cloned()
    }

    /// The names of all functions, in order.
    pub fn names(&self) -> BTreeSet<&str> {
        self.scalar.keys().chain(self.aggregate.keys()).chain(self.window.keys()).map(String::as_str).collect()
    }

    /// Every scalar function that a plan can hold. A plan that comes from another replica has only their names.
    pub fn scalars_of_plans(&self, config: &ConfigOptions) -> Vec<Arc<ScalarUDF>> {
        let named = self.scalar.iter().filter(|(name, function)| *name == function.name());
        let kernels = Kernel::ALL.map(|kernel| Arc::new(kernel.function()));
        named.filter_map(|(name, _)| self.scalar(name, config)).chain(kernels).collect()
    }

    /// Every aggregate function that a plan can hold.
    pub fn aggregates_of_plans(&self) -> Vec<Arc<AggregateUDF>> {
        let named = self.aggregate.iter().filter(|(name, function)| *name == function.name());
        let variants = |function: &Arc<AggregateUDF>| {
            [function.clone(), aggregates::without_shortcuts(function.clone()), aggregates::collected(function.clone())]
        };
        let nested = ["min", "max"].into_iter().filter_map(|name| self.aggregate(name)).flat_map(|function| {
            [true, false].map(|null_is_least| aggregates::nested_extreme(function.clone(), null_is_least))
        });
        named.map(|(_, function)| function.clone()).chain(nested).flat_map(|function| variants(&function)).collect()
    }
}
