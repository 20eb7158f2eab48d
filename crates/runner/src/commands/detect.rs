//! `detect` works through its inputs a few images at a time, so its memory does not grow with them.

use std::path::Path;

use anyhow::{Result, bail};
use itertools::Itertools;
use pyranet_data::{ChannelMode, Channels, DecodedImage, ImageReader, Listing};
use pyranet_models::{Classifier, Detection, DetectionOptions, Detector, Prediction, RecognizedFace, SavedModel};
use serde::Serialize;

use crate::{
    box_images::{FoundBox, ImageDirectory, convert_image},
    cli::{Detect, Global},
    console::{self, escape_text},
    inputs::{Failures, InputQueue, split_photographs},
    usage::create_usage_error,
};

#[derive(Serialize)]
struct Line<'a> {
    source: String,
    boxes: Vec<FoundBox<'a>>,
}

enum Finder {
    Objects(Detector),
    Faces(Box<Classifier>),
}

struct Search {
    finder: Finder,
    options: DetectionOptions,
    json: bool,
}

struct Outputs {
    drawings: Option<ImageDirectory>,
    crops: Option<ImageDirectory>,
    failures: Failures,
}

pub fn run(command: &Detect, global: &Global) -> Result<()> {
    global.compute.require_cpu_kernels("a detector")?;
    let options = DetectionOptions { threshold: command.threshold, min_size: command.min_size };
    options.check().map_err(create_usage_error)?;
    let search = Search { finder: Finder::load(&command.model)?, options, json: global.json };
    let [drawings, crops] = [&command.draw, &command.crops]
        .map(|path| path.as_ref().map(|path| ImageDirectory::claim(path, command.force, &command.inputs)).transpose());
    let mut outputs = Outputs { drawings: drawings?, crops: crops?, failures: Failures::default() };

    let mut inputs = InputQueue::new(&command.inputs, &command.reading);
    while let Some(listings) = inputs.take_stream() {
        for listing in listings.take_while(|_| !console::is_stdout_closed()) {
            match listing {
                Ok(listing) => search.search_listing(listing.into_whole_images(), &mut outputs)?,
                Err(error) => outputs.failures.report(&error),
            }
        }
    }
    inputs.list_missing().iter().for_each(|error| outputs.failures.report(error));
    outputs.failures.check(&command.reading)
}

fn convert_detection<'a>(detection: &Detection<'a>) -> FoundBox<'a> {
    let Detection { x, y, width, height, label, confidence, roll, .. } = *detection;
    FoundBox { x, y, width, height, label: Some(label), confidence, roll }
}

impl Finder {
    fn load(path: &Path) -> Result<Self> {
        match SavedModel::load(path)? {
            SavedModel::Detector(detector) => Ok(Self::Objects(detector)),
            SavedModel::Classifier(model) if model.get_architecture().as_faces().is_some() => {
                Ok(Self::Faces(Classifier::new(*model)?.into()))
            }
            SavedModel::Classifier(_) => bail!(
                "{} is a classifier, not a detector; label whole images with `predict`, or train a detector with --model detector",
                path.display()
            ),
        }
    }
}

impl Search {
    fn find_boxes(&self, image: &DecodedImage) -> Result<Vec<FoundBox<'_>>> {
        let (image, options) = (image.as_view()?, &self.options);
        Ok(match &self.finder {
            Finder::Objects(detector) => detector.detect(image, options)?.iter().map(convert_detection).collect(),
            Finder::Faces(classifier) => {
                let faces = classifier.recognize_faces(image, options)?.into_iter();
                faces
                    .map(|RecognizedFace { detection, prediction: Prediction { label, confidence, .. } }| FoundBox {
                        label,
                        confidence,
                        ..convert_detection(&detection)
                    })
                    .collect()
            }
        })
    }

    fn search_listing(&self, mut listing: Listing, outputs: &mut Outputs) -> Result<()> {
        let (channels, value_ranges) = match &self.finder {
            Finder::Objects(detector) => (detector.as_parts().channels, &detector.as_parts().value_ranges[..]),
            Finder::Faces(classifier) => (Channels::Grey, classifier.model().get_value_ranges()),
        };
        listing.set_model_ranges(value_ranges, false);
        outputs.drawings.iter().chain(&outputs.crops).try_for_each(|directory| directory.check_inputs(&listing))?;
        // Pictures are decoded again, in colour, so that asking for them does not change a box.
        let open_reader = |mut listing: Listing, mode| {
            listing.set_channel_mode(mode);
            ImageReader::new(listing)
        };
        let has_pictures = outputs.drawings.is_some() || outputs.crops.is_some();
        let picture_reader = has_pictures.then(|| open_reader(listing.clone(), ChannelMode::Auto)).transpose();
        let (mut reader, mut picture_reader) = match (open_reader(listing, channels.into()), picture_reader) {
            (Ok(reader), Ok(picture_reader)) => (reader, picture_reader),
            (Err(error), _) | (_, Err(error)) => {
                outputs.failures.report(&error);
                return Ok(());
            }
        };

        for indices in split_photographs(reader.count_images()) {
            let start = indices.start;
            let mut lines = Vec::new();
            for (index, outcome) in (start..).zip(reader.map_images(indices, |_, image| self.find_boxes(&image))) {
                let boxes = outcome.inspect_err(|error| outputs.failures.report(error)).ok().transpose()?;
                lines.push(boxes.map(|boxes| Line { source: reader.get_name(index), boxes }));
            }
            if let Some(reader) = &mut picture_reader {
                outputs.write_pictures(reader, start, &lines)?;
            }
            lines.iter().flatten().try_for_each(|line| self.print_line(line))?;
        }
        Ok(())
    }

    fn print_line(&self, line: &Line<'_>) -> Result<()> {
        if self.json {
            return console::print_json(line);
        }
        let source = escape_text(&line.source);
        let format_box = |&FoundBox { x, y, width, height, label, confidence, .. }: &FoundBox<'_>| {
            format!(
                "{source}\t{}\t{confidence:.3}\t{x}\t{y}\t{width}\t{height}\n",
                escape_text(label.unwrap_or("(rejected)"))
            )
        };
        let text = if line.boxes.is_empty() {
            format!("{source}\t(none)\n")
        } else {
            line.boxes.iter().map(format_box).collect()
        };
        Ok(console::write_stdout(text.as_bytes())?)
    }
}

impl Outputs {
    /// `lines` has an entry for each image of `reader` from `start`, which is `None` if the image is unreadable.
    fn write_pictures(&mut self, reader: &mut ImageReader, start: usize, lines: &[Option<Line<'_>>]) -> Result<()> {
        let [drawing_stems, crop_stems] = [&mut self.drawings, &mut self.crops].map(|directory| {
            lines.iter().map(|line| Some(directory.as_mut()?.reserve_stem(&line.as_ref()?.source))).collect_vec()
        });
        let outcomes = reader.map_images(start..start + lines.len(), |index, image| {
            let Some(Line { source, boxes }) = &lines[index - start] else { return Ok(()) };
            let image = convert_image(image)?;
            if let (Some(directory), Some(stem)) = (&self.drawings, &drawing_stems[index - start]) {
                directory.write_drawing(stem, source, &image, boxes)?;
            }
            if let (Some(directory), Some(stem)) = (&self.crops, &crop_stems[index - start]) {
                directory.write_crops(stem, &image, boxes)?;
            }
            anyhow::Ok(())
        });
        outcomes.into_iter().zip(lines).filter(|(_, line)| line.is_some()).try_for_each(|(outcome, _)| outcome?)
    }
}
