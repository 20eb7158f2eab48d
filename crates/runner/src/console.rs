//! Results go to standard output, and everything else to standard error.
//!
//! Each call prints one line, with control characters escaped. Output to a closed pipe is discarded, so that a command
//! still ends with its own status.

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use comfy_table::{CellAlignment, presets::NOTHING};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use pyranet_train::{Describe, Warning};
use serde::Serialize;

use crate::table::Table;

static IS_STDOUT_CLOSED: AtomicBool = AtomicBool::new(false);

/// Control characters, line separators, and the marks that reorder bidirectional text.
pub fn needs_escaping(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Names come from files, and must not be able to drive the terminal.
pub fn escape_text(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escaping(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped
}

pub fn write_stderr(message: impl Display) {
    _ = writeln!(io::stderr(), "{}", escape_text(&message.to_string()));
}

/// One line of the summary that a command starts with.
pub fn print_status(topic: &str, message: impl Display) {
    write_stderr(format!("{topic:<9}{message}"));
}

pub fn warn(message: impl Display) {
    write_stderr(format!("warning: {message}"));
}

/// The flag of the setting `key`.
pub fn format_flag(key: &str) -> String {
    format!("--{key}")
}

/// A message of the readers, with the flag of each option that it names.
pub fn spell_flags(message: impl Display) -> String {
    pyranet_data::spell_settings(&message.to_string(), format_flag)
}

pub fn print_warning(warning: &Warning) {
    warn(warning.describe(format_flag));
    list_lines(warning.get_details().iter().map(spell_flags)).iter().for_each(write_stderr);
}

pub fn print(result: impl Display) -> io::Result<()> {
    write_stdout((escape_text(&result.to_string()) + "\n").as_bytes())
}

pub fn print_table(table: &Table) -> io::Result<()> {
    let mut formatted = comfy_table::Table::new();
    formatted
        .load_style(NOTHING)
        .set_header(table.header.iter().map(|cell| escape_text(cell)))
        .add_rows(table.rows.iter().map(|row| row.iter().map(|cell| escape_text(cell))));
    formatted.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    write_stdout((formatted.trim_fmt() + "\n").as_bytes())
}

pub fn print_json(result: &impl Serialize) -> anyhow::Result<()> {
    Ok(write_stdout(to_json_line(result)?.as_bytes())?)
}

/// JSON and a line break. `serde_json` escapes only the characters below U+0020.
pub fn to_json_line(result: &impl Serialize) -> serde_json::Result<String> {
    let mut json = serde_json::to_string(result)?;
    if json.contains(needs_escaping) {
        let escape = |c| if needs_escaping(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
        json = json.chars().map(escape).collect();
    }
    Ok(json + "\n")
}

/// Writes `bytes`, which the caller has escaped.
pub fn write_stdout(bytes: &[u8]) -> io::Result<()> {
    match io::stdout().write_all(bytes) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {
            IS_STDOUT_CLOSED.store(true, Relaxed);
            Ok(())
        }
        result => result,
    }
}

/// Whether a write has found that nothing reads standard output any more.
pub fn is_stdout_closed() -> bool {
    IS_STDOUT_CLOSED.load(Relaxed)
}

/// Shown only on a terminal.
pub fn create_progress_bar(task: impl Into<String>, len: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:<9}[{bar:24}] {pos}/{len} {eta} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(len as u64)
        .with_style(style.progress_chars("=> "))
        .with_prefix(task.into())
        .with_finish(ProgressFinish::AndClear)
}

pub fn format_percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// An indented line for each of the first 20 `items`, and one that counts the rest.
pub fn list_lines(items: impl ExactSizeIterator<Item = impl Display>) -> Vec<String> {
    const MAX_LINE_COUNT: usize = 20;
    let omitted_count = items.len().saturating_sub(MAX_LINE_COUNT);
    let mut lines: Vec<_> = items.take(MAX_LINE_COUNT).map(|item| format!("  {item}")).collect();
    lines.extend((omitted_count > 0).then(|| format!("  and {omitted_count} more")));
    lines
}
