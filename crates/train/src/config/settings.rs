//! Settings by key, as flags, plans and keyword arguments give them, and the checks of their ranges.

use itertools::Itertools;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Number, Value};

use super::error::ConfigError;

/// Values by key. A number or a truth value may be text, and a list may be text with commas, as in `"16,8"`.
pub type Settings = Map<String, Value>;

fn get_defaults<T: Default + Serialize>() -> Settings {
    match serde_json::to_value(T::default()) {
        Ok(Value::Object(defaults)) => defaults,
        _ => Settings::new(),
    }
}

/// The keys of the fields of `T`.
pub fn list_keys<T: Default + Serialize>() -> Vec<String> {
    get_defaults::<T>().into_iter().map(|(key, _)| key).collect()
}

/// Removes the keys of `T` from `settings`, and gives `T` with those values and its defaults for the others.
pub fn take_settings<T: Default + Serialize + DeserializeOwned>(settings: &mut Settings) -> Result<T, ConfigError> {
    let mut fields = get_defaults::<T>();
    let mut result = T::default();
    for (key, default) in fields.clone() {
        let Some(given) = settings.remove(&key) else { continue };
        // One key at a time, so that an error names its key.
        let mut decode = |value: Value| {
            fields.insert(key.clone(), value);
            serde_json::from_value::<T>(Value::Object(fields.clone())).map_err(|cause| cause.to_string())
        };
        let is_list = default.is_array();
        let decoded = match decode(convert_items(&given, is_list, parse_item)) {
            // A number given for a setting with its own syntax, such as `size`, gets the message of that parser.
            Err(reason) if reason.ends_with("expected a string") => {
                decode(convert_items(&given, is_list, |item| format_value(item).into()))
            }
            decoded => decoded,
        };
        result = decoded.map_err(|reason| create_parse_error(&key, &given, reason))?;
    }
    Ok(result)
}

/// Applies `convert` to a scalar, or to each item of a list. Empty text is an empty list.
fn convert_items(value: &Value, is_list: bool, convert: impl Fn(&Value) -> Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(convert).collect(),
        _ if !is_list => convert(value),
        Value::String(text) if text.trim().is_empty() => Value::Array(Vec::new()),
        Value::String(text) => text.split(',').map(|item| convert(&Value::from(item))).collect(),
        scalar => Value::Array(vec![convert(scalar)]),
    }
}

/// Text becomes a number or a truth value if the command line would parse it as one.
fn parse_item(item: &Value) -> Value {
    let Some(text) = item.as_str().map(str::trim) else { return item.clone() };
    if let Ok(integer) = text.parse::<u64>() {
        integer.into()
    } else if let Some(number) = text.parse().ok().and_then(Number::from_f64) {
        number.into()
    } else if let Ok(truth) = text.parse::<bool>() {
        truth.into()
    } else {
        text.into()
    }
}

/// `value` as it would be typed after a flag.
fn format_value(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().into(),
        Value::Array(items) => items.iter().map(format_value).join(","),
        other => other.to_string(),
    }
}

/// Replaces the Rust types in serde's `reason` with the values that `setting` takes.
fn create_parse_error(setting: &str, given: &Value, reason: String) -> ConfigError {
    let actual = format_value(given);
    let expected = match reason.rsplit_once(", expected ").map(|(_, type_name)| type_name) {
        Some("usize" | "u64") => "a whole number that is 0 or more",
        Some("u16") => "a whole number from 0 to 65535",
        Some("f64") => "a finite number",
        Some("a boolean") => "true or false",
        _ => return ConfigError::Unparsable { setting: setting.into(), actual, reason },
    };
    ConfigError::invalid_value(setting, expected, format!("`{actual}`"))
}

/// The values that a numeric setting may have.
#[derive(Debug, Clone, Copy)]
pub enum NumberRange {
    /// Above 0.
    Positive,
    /// 0 or more.
    NonNegative,
    /// From 0 to below 1.
    Fraction,
    /// Between 0 and 1.
    ProperFraction,
}

impl NumberRange {
    /// Fails if one of the `values` of `setting` is outside it, or too large for an `f32`.
    pub fn check(self, setting: &str, values: impl IntoIterator<Item = f64>) -> Result<(), ConfigError> {
        for value in values {
            let (is_in_range, expected) = match self {
                Self::Positive => (value > 0.0, "a number above 0"),
                Self::NonNegative => (value >= 0.0, "a number that is 0 or more"),
                Self::Fraction => ((0.0..1.0).contains(&value), "a number from 0 to below 1"),
                Self::ProperFraction => (value > 0.0 && value < 1.0, "a number between 0 and 1"),
            };
            if !is_in_range || !(value as f32).is_finite() {
                return Err(ConfigError::invalid_value(setting, expected, format!("{value:?}")));
            }
        }
        Ok(())
    }
}

/// Fails if one of the `counts` of `setting` is 0.
pub fn check_counts(setting: &str, counts: impl IntoIterator<Item = usize>) -> Result<(), ConfigError> {
    if counts.into_iter().any(|count| count == 0) {
        return Err(ConfigError::invalid_value(setting, "a whole number above 0", 0));
    }
    Ok(())
}
