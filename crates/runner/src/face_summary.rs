//! The evaluation of a model of faces as text.

use pyranet_train::faces::FaceEvaluation;

use crate::{
    console::{self, format_percent},
    summary,
    table::Table,
};

pub fn format_headline(evaluation: &FaceEvaluation) -> String {
    let mut headline = summary::format_headline(&evaluation.counts);
    if evaluation.faces_not_found > 0 {
        headline += &format!("; {} of the rejected images have no face", evaluation.faces_not_found);
    }
    if let Some(rate) = evaluation.false_accept_rate {
        let remark =
            if evaluation.simulated_impostors { ", with each person as an impostor to the others" } else { "" };
        headline += &format!("; false accept rate {}{remark}", format_percent(rate));
    }
    headline
}

pub fn create_curve_table(evaluation: &FaceEvaluation) -> Table {
    let mut table = Table::new(["false accept rate", "identification rate", "threshold"]);
    for point in &evaluation.curve {
        let rates = [point.false_accept_rate, point.identification_rate].map(format_percent);
        table.add_row(rates.into_iter().chain([format!("{:.3}", point.threshold)]));
    }
    table
}

pub fn print_evaluation(subject: &str, evaluation: &FaceEvaluation) -> std::io::Result<()> {
    if !evaluation.curve.is_empty() {
        console::print_table(&create_curve_table(evaluation))?;
    }
    console::print(format!("{subject}: {}", format_headline(evaluation)))
}
