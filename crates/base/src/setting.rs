//! Text settings with a meaning. The type tells the designer which editor to show, and the graph how a parameter
//! may be put into the text.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

macro_rules! text_setting {
    ($(#[$doc:meta])* $name:ident, $format:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub String);

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(formatter)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                // The pattern lets the format through where the type is a map's key.
                json_schema!({"type": "string", "format": $format, "pattern": $format})
            }
        }
    };
}

text_setting!(
    /// A column of the step's input, perhaps with more words after it, as in `revenue desc` or `id = customer_id`.
    ColumnName, "column"
);
text_setting!(
    /// A SQL expression or query.
    Sql, "sql"
);
text_setting!(
    /// DS2 source code.
    Ds2Code, "ds2"
);
text_setting!(
    /// A file, a folder or a pattern. It is absolute by the time a step sees it.
    FilePath, "path"
);
