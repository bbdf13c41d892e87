//! The column types, as JDBC and ODBC describe them.

use arrow_flight::error::Result;
use arrow_flight::sql::metadata::{XdbcTypeInfo, XdbcTypeInfoData, XdbcTypeInfoDataBuilder};
use arrow_flight::sql::{Nullable, Searchable, XdbcDataType, XdbcDatetimeSubcode};

pub(super) fn all() -> Result<XdbcTypeInfoData> {
    use {XdbcDataType as X, XdbcDatetimeSubcode as Sub};
    let mut types = XdbcTypeInfoDataBuilder::new();
    for kind in [
        plain("BOOLEAN", X::XdbcBit, Some(1)),
        number("INT", X::XdbcInteger, 10, 10),
        number("BIGINT", X::XdbcBigint, 19, 10),
        number("FLOAT", X::XdbcReal, 24, 2),
        number("DOUBLE", X::XdbcDouble, 53, 2),
        XdbcTypeInfo {
            create_params: Some(vec!["precision".to_owned(), "scale".to_owned()]),
            minimum_scale: Some(0),
            maximum_scale: Some(38),
            ..number("DECIMAL", X::XdbcDecimal, 38, 10)
        },
        // The subcode for dates has the same number as that for years.
        time("DATE", X::XdbcDate, 10, Sub::XdbcSubcodeYear),
        time("TIME", X::XdbcTime, 15, Sub::XdbcSubcodeTime),
        time("TIMESTAMP", X::XdbcTimestamp, 32, Sub::XdbcSubcodeTimestampWithTimezone),
        time("TIMESTAMP_NTZ", X::XdbcTimestamp, 26, Sub::XdbcSubcodeTimestamp),
        XdbcTypeInfo {
            case_sensitive: true,
            searchable: Searchable::Full,
            ..quoted("'", plain("STRING", X::XdbcVarchar, None))
        },
        XdbcTypeInfo { searchable: Searchable::Full, ..quoted("'", plain("UUID", X::XdbcVarchar, Some(36))) },
        quoted("X'", plain("BINARY", X::XdbcVarbinary, None)),
        XdbcTypeInfo {
            create_params: Some(vec!["length".to_owned()]),
            ..quoted("X'", plain("FIXED", X::XdbcBinary, None))
        },
    ] {
        types.append(kind);
    }
    types.build()
}

fn plain(name: &str, data_type: XdbcDataType, column_size: Option<i32>) -> XdbcTypeInfo {
    XdbcTypeInfo {
        type_name: name.to_owned(),
        data_type,
        sql_data_type: data_type,
        column_size,
        nullable: Nullable::NullabilityNullable,
        searchable: Searchable::Basic,
        ..XdbcTypeInfo::default()
    }
}

fn number(name: &str, data_type: XdbcDataType, digits: i32, radix: i32) -> XdbcTypeInfo {
    XdbcTypeInfo {
        unsigned_attribute: Some(false),
        auto_increment: Some(false),
        num_prec_radix: Some(radix),
        ..plain(name, data_type, Some(digits))
    }
}

fn time(name: &str, data_type: XdbcDataType, characters: i32, subcode: XdbcDatetimeSubcode) -> XdbcTypeInfo {
    XdbcTypeInfo {
        sql_data_type: XdbcDataType::XdbcDatetime,
        datetime_subcode: Some(subcode),
        ..quoted(&format!("{name} '"), plain(name, data_type, Some(characters)))
    }
}

fn quoted(prefix: &str, kind: XdbcTypeInfo) -> XdbcTypeInfo {
    XdbcTypeInfo { literal_prefix: Some(prefix.to_owned()), literal_suffix: Some("'".to_owned()), ..kind }
}
