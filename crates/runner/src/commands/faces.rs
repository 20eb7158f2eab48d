//! `train`, `finetune` and `eval` for a model of faces.

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use pyranet_data::Listing;
use pyranet_models::{Classifier, FileAccess, Model};
use pyranet_train::{
    faces::{FacesConfig, enrol_faces, evaluate_faces},
    open_source, select_test_listing,
};
use serde_json::json;

use super::session::claim_output;
use crate::{
    cli::{Eval, Global, RunFlags},
    console,
    face_summary::print_evaluation,
    observer::ConsoleObserver,
    output::Output,
    report::render_face_report,
    usage::ensure_usage,
};

/// Fails if `are_given`, for a model that does not recognise faces.
pub fn reject_flags(are_given: bool) -> Result<()> {
    ensure_usage!(!are_given, "--cropped and --false-accept-rate apply only to --model faces");
    Ok(())
}

/// Enrols DATA in a new model, or in the `earlier` one from its path.
pub fn enrol(flags: &RunFlags, config: FacesConfig, earlier: Option<(Model, &Path)>, global: &Global) -> Result<()> {
    global.compute.require_cpu_kernels("enrolment")?;
    ensure_usage!(!flags.resume, "--resume does not apply to faces, which are enrolled without training");
    let (false_accept_rate, cropped, skip_unreadable) =
        (flags.false_accept_rate, flags.cropped, flags.reading.skip_unreadable);
    let config = FacesConfig { false_accept_rate, cropped, skip_unreadable, ..config };
    config.check()?;
    let (model, model_path) = earlier.unzip();
    let options = flags.reading.to_reader_options_for(model.as_ref().map_or(&[], Model::get_classes));
    let open =
        |paths: &[PathBuf]| (!paths.is_empty()).then(|| open_source(paths, &options, &mut ConsoleObserver)).transpose();
    let (source, test_source) = (open(&flags.data)?, open(flags.test.as_slice())?);
    let files =
        source.iter().chain(&test_source).flat_map(|source| source.list_files()).chain(model_path).collect_vec();
    let output = claim_output(flags, FacesConfig::MODEL_NAME, &files)?.with_access(FileAccess::Owner);
    let page = Output::claim_if(flags.report.as_ref(), flags.force, &files)?;

    let (listing, own_test) = source.map(|source| (source.train, source.test.or(source.validation))).unzip();
    let test_listing =
        test_source.map(select_test_listing).or(own_test.flatten().filter(|listing| !listing.classes().is_empty()));
    ensure_usage!(page.is_none() || test_listing.is_some(), "--report needs images that are not enrolled; add --test");
    let enrolment = enrol_faces(listing, model, &config, &mut ConsoleObserver)?;
    output.write(&enrolment.model.to_bytes()?)?;
    let (model, path) = (enrolment.model, output.path().display().to_string());
    console::print_status("Network", model.get_architecture());
    console::print_status("Saved", format!("{path}, which holds biometric templates"));
    if let Some(earlier_path) = model_path.filter(|_| !config.drop.is_empty()) {
        console::print_status(
            "Note",
            format!("{} still has the people that were dropped; delete it", earlier_path.display()),
        );
    }

    let mut json = json!({
        "model": path,
        "classes": model.get_classes(),
        "images": enrolment.added_count,
        "skipped": enrolment.skipped_images,
        "dropped": config.drop,
        "rejection": model.get_rejection(),
        "seconds": enrolment.seconds,
    });
    if let Some(listing) = test_listing {
        let evaluation = evaluate_faces(&Classifier::new(model)?, listing, &config, &mut ConsoleObserver)?;
        if let Some(page) = page {
            page.write(render_face_report(output.path(), "Test", &evaluation)?.as_bytes())?;
        }
        if !global.json {
            print_evaluation("Test", &evaluation)?;
        }
        json["test"] = json!(evaluation);
    }
    if global.json {
        return console::print_json(&json);
    }
    Ok(console::print(format!(
        "Enrolled {} images in {:.2} s, and saved {path}",
        enrolment.added_count, enrolment.seconds
    ))?)
}

pub fn evaluate(
    classifier: &Classifier,
    listing: Listing,
    page: Option<Output>,
    command: &Eval,
    global: &Global,
) -> Result<()> {
    let name = listing.name().display().to_string();
    let config = FacesConfig {
        cropped: command.cropped,
        skip_unreadable: command.reading.skip_unreadable,
        ..FacesConfig::default()
    };
    let evaluation = evaluate_faces(classifier, listing, &config, &mut ConsoleObserver)?;
    if let Some(page) = page {
        page.write(render_face_report(&command.model, &name, &evaluation)?.as_bytes())?;
    }
    if global.json { console::print_json(&evaluation) } else { Ok(print_evaluation(&name, &evaluation)?) }
}
