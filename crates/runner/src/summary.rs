//! An evaluation as text.

use pyranet_data::Overlap;
use pyranet_models::Model;
use pyranet_train::metrics::Evaluation;
use serde_json::{Value, json};

use crate::{
    console::{self, format_percent},
    table::Table,
};

pub fn format_headline(evaluation: &Evaluation) -> String {
    let Evaluation { accuracy, count, misclassified, rejected, .. } = *evaluation;
    let known = format!(
        "{} of {count} images: {} correct, {misclassified} misclassified, {rejected} rejected",
        format_percent(accuracy),
        count - misclassified - rejected
    );
    let unknown = evaluation.unknown_class_counts.map(|counts| {
        let share = format_percent(counts.rejected as f64 / counts.count as f64);
        format!("{} strangers: {} accepted, {} rejected ({share})", counts.count, counts.accepted, counts.rejected)
    });
    let flagged =
        (evaluation.out_of_distribution > 0).then(|| format!("{} out of distribution", evaluation.out_of_distribution));
    (count > 0).then_some(known).into_iter().chain(unknown).chain(flagged).collect::<Vec<_>>().join("; ")
}

pub fn create_recall_table(evaluation: &Evaluation) -> Table {
    let mut table = Table::new(["class", "images", "recall", "precision", "most often taken for"]);
    for (class, name) in evaluation.classes.iter().enumerate() {
        let others = evaluation.confusion.iter_row(class).filter(|&(other, _)| other != class);
        let most_confused = others
            .max_by_key(|&(_, count)| count)
            .map(|(other, count)| format!("{} ({count})", evaluation.classes[other]));
        table.add_row([
            name.clone(),
            evaluation.images[class].to_string(),
            evaluation.recall[class].map_or("-".into(), format_percent),
            evaluation.precision[class].map_or("-".into(), format_percent),
            most_confused.unwrap_or_default(),
        ]);
    }
    table
}

pub fn create_coverage_table(evaluation: &Evaluation) -> Table {
    let mut table = Table::new(["confidence", "coverage", "accuracy"]);
    for row in &evaluation.coverage {
        let accuracy = row.accuracy.map_or("-".into(), format_percent);
        table.add_row([format!("at least {}", row.threshold), format_percent(row.coverage), accuracy]);
    }
    table
}

pub fn print(subject: &str, evaluation: &Evaluation) -> std::io::Result<()> {
    if evaluation.count > 0 {
        console::print_table(&create_recall_table(evaluation))?;
    }
    console::print(format!("{subject}: {}", format_headline(evaluation)))
}

pub fn warn_of_stale_threshold(model: &Model) {
    if model.get_rejection().is_some_and(|rejection| rejection.stale) {
        console::warn("the rejection threshold is stale: the model was fine-tuned after it was calibrated");
    }
}

/// The `excluded` entry of a run's JSON.
pub fn count_excluded(overlap: &Overlap) -> Value {
    json!({
        "validation": overlap.validation_in_train.len() + overlap.validation_in_test.len(),
        "test": overlap.test_in_train.len(),
    })
}

pub fn format_label_source(source: Option<&str>) -> String {
    source.map_or("no labels".into(), |source| format!("labels from {source}"))
}
