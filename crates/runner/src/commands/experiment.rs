use anyhow::{Result, ensure};
use pyranet_train::Trainer;
use serde_json::json;

use crate::{
    backend::Compute,
    cli::Global,
    console,
    experiment::{ExperimentOptions, QUICK_NOTICE, StudySummary, run_experiment},
};

pub fn run(options: &ExperimentOptions, global: &Global, custom_trainers: &[Trainer]) -> Result<()> {
    let summary = run_experiment(options, &Compute::open_and_print(global.compute)?, custom_trainers)?;
    if let Some(report_path) = &summary.report_path {
        if options.quick {
            console::warn(QUICK_NOTICE);
        }
        for StudySummary { title, table, notes } in &summary.studies {
            if global.json {
                console::print_json(&json!({
                    "study": title, "quick": options.quick, "header": table.header, "rows": table.rows, "notes": notes,
                }))?;
            } else {
                console::print("")?;
                console::print(title)?;
                console::print_table(table)?;
                notes.iter().try_for_each(console::print)?;
            }
        }
        console::print_status("Report", report_path.display());
    } else {
        console::print_status(
            "Next",
            "when every shard has ended, run the same command without --shard to write the report",
        );
    }
    ensure!(summary.failure_count == 0, "{} runs failed; the rest are complete", summary.failure_count);
    Ok(())
}
