//! The text and the exit status of an error.

use std::fmt;

use itertools::Itertools;
use pyranet_models::ParseError;
use pyranet_train::{ConfigError, Describe, SettingNames, TrainingError};

use crate::{
    console,
    interrupt::{self, Interrupted},
    usage::UsageError,
};

/// An error's message, with lines to show below it. A line break inside a message is escaped, as it may come from a name.
#[derive(Debug)]
pub struct DetailedMessage {
    pub summary: String,
    pub details: Vec<String>,
}

impl DetailedMessage {
    /// This message as an [`Interrupted`] error.
    pub fn into_interruption(self) -> anyhow::Error {
        let interrupted = Interrupted(self.summary.clone());
        anyhow::Error::new(self).context(interrupted)
    }
}

impl fmt::Display for DetailedMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)
    }
}

impl std::error::Error for DetailedMessage {}

/// The error with its causes, in which `name` spells each setting.
pub fn describe_error(error: &anyhow::Error, name: SettingNames) -> String {
    if let Some(interrupted) = error.downcast_ref::<Interrupted>() {
        return interrupted.to_string();
    }
    let describe_cause = |cause: &(dyn std::error::Error + 'static)| {
        if let Some(cause) = cause.downcast_ref::<TrainingError>() {
            cause.describe(name)
        } else if let Some(cause) = cause.downcast_ref::<ConfigError>() {
            cause.describe(name)
        } else if let Some(cause) = cause.downcast_ref::<pyranet_train::Error>() {
            cause.describe(name)
        } else if cause.is::<pyranet_data::Error>() {
            pyranet_data::spell_settings(&cause.to_string(), name)
        } else {
            cause.to_string()
        }
    };
    error.chain().map(describe_cause).join(": ")
}

/// The lines that follow [`describe_error`].
pub fn list_details(error: &anyhow::Error) -> Vec<String> {
    if let Some(cause) = error.downcast_ref::<TrainingError>() {
        return console::list_lines(cause.get_details().iter().map(console::spell_flags));
    }
    if let Some(pyranet_models::Error::Parse { cause: ParseError::NotClassifier, .. }) = error.downcast_ref() {
        return vec!["  A detector works with `detect`, `eval` and `inspect`.".into()];
    }
    error.downcast_ref::<DetailedMessage>().map(|message| message.details.clone()).unwrap_or_default()
}

pub fn get_exit_status(error: &anyhow::Error) -> u8 {
    let is_config_error = error.is::<ConfigError>() || error.downcast_ref().is_some_and(TrainingError::is_config_error);
    if error.is::<Interrupted>() {
        interrupt::STATUS
    } else if is_config_error || error.is::<UsageError>() {
        2
    } else {
        1
    }
}
