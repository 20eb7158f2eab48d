//! A detector's evaluation as text.

use pyranet_train::detection::DetectionEvaluation;

use crate::{
    console::{self, format_percent},
    table::Table,
};

pub fn format_headline(evaluation: &DetectionEvaluation) -> String {
    let [object_count, found_count, false_count] =
        [&evaluation.objects, &evaluation.found, &evaluation.false_boxes].map(|counts| counts.iter().sum::<usize>());
    format!(
        "mean average precision {} on {} images; {found_count} of {object_count} objects found, with {false_count} false boxes",
        evaluation.mean_average_precision.map_or("-".into(), format_percent),
        evaluation.count
    )
}

pub fn create_class_table(evaluation: &DetectionEvaluation) -> Table {
    let mut table = Table::new(["class", "average precision", "objects", "found", "false boxes"]);
    for (class, name) in evaluation.classes.iter().enumerate() {
        let counts =
            [&evaluation.objects, &evaluation.found, &evaluation.false_boxes].map(|counts| counts[class].to_string());
        let average_precision = evaluation.average_precision[class].map_or("-".into(), format_percent);
        table.add_row([name.clone(), average_precision].into_iter().chain(counts));
    }
    table
}

pub fn print_evaluation(subject: &str, evaluation: &DetectionEvaluation) -> std::io::Result<()> {
    console::print_table(&create_class_table(evaluation))?;
    console::print(format!("{subject}: {}", format_headline(evaluation)))
}
