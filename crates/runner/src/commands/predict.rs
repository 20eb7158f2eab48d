//! `predict` works through its inputs a batch at a time, so its memory does not grow with them.

use anyhow::Result;
use itertools::Itertools;
use pyranet_data::{ImageReader, Listing, ValueRanges};
use pyranet_models::{Classifier, Engine, Model, Prediction};
use pyranet_train::{
    find_uncropped_image,
    memory::{Allocation, check_allocation, check_inference},
    metrics::split_into_batches,
};
use rayon::prelude::*;
use serde::Serialize;

use crate::{
    backend::Compute,
    cli::{Global, Predict},
    console::{self, escape_text},
    inputs::{Failures, InputQueue, split_photographs},
    summary,
};

const BATCH_SIZE: usize = 1024;

#[derive(Serialize)]
struct Line<'a> {
    source: String,
    label: Option<&'a str>,
    confidence: f32,
    out_of_distribution: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    face_found: Option<bool>,
    outputs: &'a [f32],
}

struct Predictor<'a> {
    classifier: &'a Classifier,
    engine: Engine,
    json: bool,
    /// Whether each image is a photograph whose main face is to be found.
    searches_faces: bool,
    failures: Failures,
    warned_of_photographs: bool,
    /// Those that have been printed.
    value_ranges: ValueRanges,
}

pub fn run(command: &Predict, global: &Global) -> Result<()> {
    let compute = Compute::open_and_print(global.compute)?;
    let classifier = compute.engine.create_classifier(Model::load(&command.model)?)?;
    let model = classifier.model();
    if model.get_rejection().is_none() && model.get_architecture().list_stage_planes().is_some() {
        console::print_status(
            "Note",
            "the model has no rejection threshold, so every image gets the nearest known name; train with --reject-rate to reject unknown people",
        );
    }
    let faces = model.get_architecture().as_faces();
    super::faces::reject_flags(command.cropped && faces.is_none())?;
    summary::warn_of_stale_threshold(model);

    let mut predictor = Predictor {
        classifier: &classifier,
        engine: compute.engine.clone(),
        json: global.json,
        searches_faces: faces.is_some_and(|faces| !faces.is_cropped && !command.cropped),
        failures: Failures::default(),
        warned_of_photographs: false,
        value_ranges: ValueRanges::default(),
    };
    let mut inputs = InputQueue::new(&command.inputs, &command.reading);
    while let Some(listings) = inputs.take_stream() {
        predictor.label_stream(listings)?;
    }
    inputs.list_missing().iter().for_each(|error| predictor.failures.report(error));
    predictor.failures.check(&command.reading)
}

impl Predictor<'_> {
    fn print_new_ranges(&mut self, ranges: &ValueRanges) {
        let printed_count = self.value_ranges.iter().count();
        self.value_ranges.extend(ranges.iter().copied());
        let new_ranges: ValueRanges = self.value_ranges.iter().skip(printed_count).copied().collect();
        if new_ranges != ValueRanges::default() {
            console::print_status("Values", new_ranges.to_string());
        }
    }

    /// Only one thread can walk a directory, so it finds the next batch while the others decode this one.
    fn label_stream(
        &mut self,
        mut listings: impl Iterator<Item = Result<Listing, pyranet_data::Error>> + Send,
    ) -> Result<()> {
        let mut next = listings.next();
        while let Some(listing) = next.take().filter(|_| !console::is_stdout_closed()) {
            let label = || match listing {
                Ok(listing) if self.searches_faces => self.name_faces(listing),
                Ok(listing) => self.label(listing),
                Err(error) => {
                    self.failures.report(&error);
                    Ok(())
                }
            };
            let labelled;
            (labelled, next) = rayon::join(label, || listings.next());
            labelled?;
        }
        Ok(())
    }

    fn name_faces(&mut self, mut listing: Listing) -> Result<()> {
        listing.set_model_ranges(self.classifier.model().get_value_ranges(), false);
        let Some(mut reader) = ImageReader::new(listing).inspect_err(|error| self.failures.report(error)).ok() else {
            return Ok(());
        };
        let classifier = self.classifier;
        for indices in split_photographs(reader.count_images()) {
            let outcomes = reader.map_images(indices.clone(), |_, image| classifier.classify_image(image.as_view()?));
            for (index, outcome) in indices.zip(outcomes) {
                match outcome {
                    Ok(prediction) => {
                        console::write_stdout(self.format_line(reader.get_name(index), &prediction?)?.as_bytes())?
                    }
                    Err(error) => self.failures.report(&error),
                }
            }
        }
        Ok(())
    }

    fn label(&mut self, mut listing: Listing) -> Result<()> {
        let model = self.classifier.model();
        listing.set_channel_mode(model.get_architecture().get_channels().into());
        check_allocation(Allocation::Images, listing.count_load_bytes(model.get_architecture().input()))?;
        listing.set_model_ranges(model.get_value_ranges(), false);
        let (data, unreadable) = match listing.load(model.get_architecture().input(), &|| ()) {
            Ok(loaded) => loaded,
            Err(error) => {
                self.failures.report(&error);
                return Ok(());
            }
        };
        unreadable.iter().for_each(|error| self.failures.report(error));
        self.print_new_ranges(&data.value_ranges);
        if !self.warned_of_photographs
            && let Some(warning) = find_uncropped_image(model, &data)
        {
            console::print_warning(&warning);
            self.warned_of_photographs = true;
        }

        check_inference(model.get_architecture(), &self.engine, data.images.len())?;
        let mut first_index = 0;
        for batch in split_into_batches(&data.images, model.get_classes().len()) {
            for predictions in self.classifier.classify_all(&batch)?.chunks(BATCH_SIZE) {
                let format_line =
                    |(offset, prediction)| self.format_line(data.origins.name(first_index + offset), prediction);
                let lines: String = predictions.par_iter().enumerate().map(format_line).collect::<Result<_, _>>()?;
                console::write_stdout(lines.as_bytes())?;
                if console::is_stdout_closed() {
                    return Ok(());
                }
                // The text lines keep their three columns.
                for offset in predictions.iter().positions(|prediction| prediction.out_of_distribution && !self.json) {
                    let source = data.origins.name(first_index + offset);
                    console::write_stderr(format!("out of distribution: {}", escape_text(&source)));
                }
                first_index += predictions.len();
            }
        }
        Ok(())
    }

    fn format_line(&self, source: String, prediction: &Prediction<'_>) -> serde_json::Result<String> {
        let Prediction { label, confidence, out_of_distribution, face_found, ref outputs, .. } = *prediction;
        if self.json {
            return console::to_json_line(&Line {
                source,
                label,
                confidence,
                out_of_distribution,
                face_found,
                outputs,
            });
        }
        let no_label = if face_found == Some(false) { "(no face)" } else { "(rejected)" };
        Ok(format!("{}\t{}\t{confidence:.3}\n", escape_text(&source), escape_text(label.unwrap_or(no_label))))
    }
}
