use anyhow::Result;
use pyranet_models::SavedModel;
use pyranet_train::{
    ScoredDataset, check_classes, create_classifier, find_uncropped_image, load_listing, open_source, require_labels,
    select_test_listing,
};

use super::{detector, faces};
use crate::{
    backend::Compute,
    cli::{Eval, Global},
    console,
    observer::ConsoleObserver,
    output::Output,
    report::render_model_report,
    summary,
};

pub fn run(command: &Eval, global: &Global) -> Result<()> {
    let model = match SavedModel::load(&command.model)? {
        SavedModel::Classifier(model) => *model,
        SavedModel::Detector(detector) => return detector::evaluate(&detector, command, global),
    };
    let compute = Compute::open_and_print(global.compute)?;
    let options = command.reading.to_reader_options_for(model.get_classes());
    let source = open_source(&command.data, &options, &mut ConsoleObserver)?;
    let inputs: Vec<_> = source.list_files().chain([&*command.model]).collect();
    let page = Output::claim_if(command.report.as_ref(), command.force, &inputs)?;

    let mut listing = select_test_listing(source);
    if model.get_architecture().as_faces().is_some() {
        return faces::evaluate(&compute.engine.create_classifier(model)?, listing, page, command, global);
    }
    faces::reject_flags(command.cropped)?;
    listing.set_model_ranges(model.get_value_ranges(), false);
    let (name, rejects) = (listing.name().display().to_string(), model.get_rejection().is_some());
    if !rejects {
        require_labels(&listing)?;
    }
    check_classes(listing.classes(), model.get_classes(), &name, rejects)?;
    summary::warn_of_stale_threshold(&model);
    let labels = summary::format_label_source(listing.get_label_source());
    console::print_status("Data", format!("{name}: {} images; {labels}", listing.len()));
    let size = model.get_architecture().input();
    listing.set_channel_mode(model.get_architecture().get_channels().into());
    let data = load_listing(listing, size, command.reading.skip_unreadable, &mut ConsoleObserver)?;
    console::print_status("Values", data.value_ranges.to_string());
    if let Some(warning) = find_uncropped_image(&model, &data) {
        console::print_warning(&warning);
    }

    let classifier = create_classifier(model, &compute.engine, data.images.len())?;
    let scores = ScoredDataset::new(&classifier, data)?;
    if let Some(warning) = scores.find_unpredicted_classes() {
        console::print_warning(&warning);
    }
    if let Some(page) = page {
        page.write(render_model_report(&command.model, classifier.model(), &name, &scores, &[])?.as_bytes())?;
    }
    if global.json {
        console::print_json(&scores.evaluation)
    } else {
        if scores.evaluation.count > 0 {
            console::print_table(&summary::create_coverage_table(&scores.evaluation))?;
        }
        Ok(summary::print("Accuracy", &scores.evaluation)?)
    }
}
