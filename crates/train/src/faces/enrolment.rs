//! Adding photographs to a model, and removing people from it.

use std::{collections::HashMap, time::Instant};

use itertools::Itertools;
use pyranet_data::{Listing, Size, match_classes};
use pyranet_kernels::{
    ShapeError,
    neocognitron::{FaceFeatures, Gallery},
};
use pyranet_models::{
    Architecture, Channels, FacesArchitecture, Framing, HistoryEntry, Model, ModelParts, Rejection, find_main_face,
};
use serde_json::json;

use super::{config::FacesConfig, threshold::compute_threshold};
use crate::{
    fine_tuning::PlanError,
    memory::{Allocation, check_allocation},
    run::{TrainingError, TrainingObserver, Warning, WarningCollector, check_classes},
    whole_images::{MappedImages, map_whole_images},
};

/// A crop is taken to be the detector's box, as `detect --crops` writes it.
const CROP_FRAMING: Framing = Framing { scale: 1.0, rise: 0.0 };
/// The maps as they are computed, in the model, and in the kernels or the file.
const MAP_COPY_COUNT: usize = 3;

/// What [`enrol_faces`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Enrolment {
    /// The model, with its threshold.
    pub model: Model,
    /// The number of photographs that were added.
    pub added_count: usize,
    /// The photographs that were skipped, for having no face or several.
    pub skipped_images: Vec<String>,
    /// The time that it took, decoding included.
    pub seconds: f64,
    /// Whatever makes the result doubtful.
    pub warnings: Vec<Warning>,
}

/// A model in which people are being changed. `parts.architecture` is out of date.
struct Register {
    architecture: FacesArchitecture,
    parts: ModelParts,
    /// Where the enrolled maps start in the parameters, and the length of each.
    first_map_index: usize,
    map_length: usize,
}

enum Photograph {
    Face { map: Vec<f32>, size: Size },
    NoFace,
    SeveralFaces,
}

/// Removes the people of `config.drop` from `model`, or starts a new model, and enrols the labelled images of `listing`.
/// No other person's templates change. It prints nothing and writes no file.
pub fn enrol_faces(
    listing: Option<Listing>,
    model: Option<Model>,
    config: &FacesConfig,
    observer: &mut dyn TrainingObserver,
) -> Result<Enrolment, TrainingError> {
    config.check()?;
    let (start_time, observer) = (Instant::now(), &mut WarningCollector { observer, warnings: Vec::new() });
    let mut register = Register::new(model.map_or_else(Model::create_face_features, Ok)?)?;
    if register.architecture.classes == 0 && config.cropped {
        register.architecture.is_cropped = true;
        register.architecture.framing = CROP_FRAMING;
    }
    if config.cropped && !register.architecture.is_cropped && listing.is_some() {
        observer.on_warning(&Warning::CropsAmongPhotographs);
    }
    register.drop_people(&config.drop)?;
    let kept_count = register.architecture.labels.len();
    let skipped_images = listing.map(|listing| register.add_photographs(listing, config, observer)).transpose()?;

    let Register { architecture, mut parts, first_map_index, .. } = register;
    if architecture.classes == 0 {
        return Err(TrainingError::NobodyEnrolled);
    }
    let earlier_rate = parts.rejection.map(|rejection| rejection.rate);
    let rate = config.false_accept_rate.or(earlier_rate).unwrap_or(FacesConfig::DEFAULT_FALSE_ACCEPT_RATE);
    let threshold = compute_threshold(&architecture, &parts.parameters[first_map_index..], rate)?;
    parts.rejection = Some(Rejection { threshold, rate, stale: false });
    let added_count = architecture.labels.len() - kept_count;
    // No name or checksum, which would outlast a person's removal.
    let record = json!({ "program_version": env!("CARGO_PKG_VERSION"), "method": "enrolment", "images": added_count });
    parts.history.push(HistoryEntry::Other(record));
    parts.architecture = Architecture::Faces(architecture);
    Ok(Enrolment {
        model: Model::from_parts(parts)?,
        added_count,
        skipped_images: skipped_images.unwrap_or_default(),
        seconds: start_time.elapsed().as_secs_f64(),
        warnings: std::mem::take(&mut observer.warnings),
    })
}

impl Register {
    fn new(model: Model) -> Result<Self, ShapeError> {
        let architecture = model.get_architecture().as_faces().cloned();
        let architecture = architecture.ok_or_else(|| ShapeError("the model does not recognise faces".into()))?;
        let first_map_index = model.get_layout().get_range(FacesArchitecture::MAPS_TENSOR_NAME)?.start;
        let map_length = architecture.geometry()?.count_map_values();
        Ok(Self { architecture, parts: model.into_parts(), first_map_index, map_length })
    }

    fn drop_people(&mut self, names: &[String]) -> Result<(), PlanError> {
        let mut is_dropped = vec![false; self.parts.classes.len()];
        for (name, index) in names.iter().zip(match_classes(names, &self.parts.classes)) {
            is_dropped[index.ok_or_else(|| PlanError::UnknownClass(name.clone()))?] = true;
        }
        let kept_classes = is_dropped.iter().positions(|is_dropped| !is_dropped).collect_vec();
        let mut kept_labels = Vec::new();
        for (index, label) in self.architecture.labels.iter().enumerate() {
            let Ok(new_label) = kept_classes.binary_search(label) else { continue };
            let [source, target] =
                [index, kept_labels.len()].map(|index| self.first_map_index + index * self.map_length);
            self.parts.parameters.copy_within(source..source + self.map_length, target);
            kept_labels.push(new_label);
        }
        self.parts.parameters.truncate(self.first_map_index + kept_labels.len() * self.map_length);
        self.parts.classes = kept_classes.iter().map(|&class| self.parts.classes[class].clone()).collect();
        self.architecture.classes = kept_classes.len();
        self.architecture.labels = kept_labels;
        Ok(())
    }

    fn read_photographs(
        &self,
        mut listing: Listing,
        config: &FacesConfig,
        observer: &mut dyn TrainingObserver,
    ) -> Result<MappedImages<Photograph>, TrainingError> {
        let architecture = &self.architecture;
        let value_count = (listing.len() + architecture.labels.len()) * self.map_length;
        check_allocation(Allocation::Photographs, MAP_COPY_COUNT * value_count * size_of::<f32>())?;
        let features =
            FaceFeatures::new(&architecture.geometry()?, architecture.split_parameters(&self.parts.parameters)?.0);
        listing.set_model_ranges(&self.parts.value_ranges, true);
        map_whole_images(listing, config.skip_unreadable, observer, |_, image| {
            let pixels = if architecture.is_cropped || config.cropped {
                image.as_view()?.convert(architecture.input, Channels::Grey)?.into_owned()
            } else {
                match find_main_face(image.as_view()?, architecture)? {
                    Some(face) if face.is_ambiguous => return Ok(Photograph::SeveralFaces),
                    Some(face) => face.pixels,
                    None => return Ok(Photograph::NoFace),
                }
            };
            // A blank crop would match every other blank one.
            if pixels.iter().all_equal() {
                return Ok(Photograph::NoFace);
            }
            Ok(Photograph::Face { map: Gallery::quantize_map(&features.compute_map(&pixels)), size: image.size })
        })
    }

    /// Returns the names of the photographs that were skipped.
    fn add_photographs(
        &mut self,
        listing: Listing,
        config: &FacesConfig,
        observer: &mut dyn TrainingObserver,
    ) -> Result<Vec<String>, TrainingError> {
        let listing = listing.label_by_directory().ok_or_else(|| TrainingError::NoLabels(listing.name().into()))?;
        let names = listing.classes().to_vec();
        check_classes(&names, &self.parts.classes, &listing.name().display().to_string(), true)?;
        let MappedImages { results, reader } = self.read_photographs(listing, config, observer)?;
        reader.get_value_ranges().record_in(&mut self.parts.value_ranges);

        let mut labels = match_classes(&names, &self.parts.classes);
        let maps = self.parts.parameters[self.first_map_index..].chunks_exact(self.map_length);
        let to_key = |map: &[f32]| map.iter().map(|&value| value as i8).collect_vec();
        let mut map_labels = HashMap::<_, Vec<_>>::new();
        for (map, &label) in maps.zip(&self.architecture.labels) {
            map_labels.entry(to_key(map)).or_default().push(label);
        }
        let (mut skipped_images, mut sizes) = (Vec::new(), Vec::new());
        self.parts.parameters.reserve_exact(results.len() * self.map_length);
        for (index, photograph) in results {
            let (Photograph::Face { map, size }, Some(class)) = (&photograph, reader.get_label(index)) else {
                let has_several = matches!(photograph, Photograph::SeveralFaces);
                observer.on_warning(&Warning::PhotographSkipped { name: reader.get_name(index), has_several });
                skipped_images.push(reader.get_name(index));
                continue;
            };
            let label = *labels[class].get_or_insert_with(|| {
                self.parts.classes.push(names[class].clone());
                self.parts.classes.len() - 1
            });
            let labels_of_map = map_labels.entry(to_key(map)).or_default();
            if !labels_of_map.contains(&label) {
                if let Some(&other) = labels_of_map.first() {
                    let (name, person) = (reader.get_name(index), self.parts.classes[other].clone());
                    observer.on_warning(&Warning::FaceEnrolledTwice { name, person });
                }
                labels_of_map.push(label);
                self.architecture.labels.push(label);
                self.parts.parameters.extend(map);
                sizes.push(*size);
            }
        }
        self.architecture.classes = self.parts.classes.len();
        if self.architecture.is_cropped && self.parts.source_size.is_none() {
            self.parts.source_size = sizes.iter().copied().sorted().nth(sizes.len() / 2);
        }
        let missing_names = labels.iter().positions(Option::is_none).map(|class| names[class].clone()).collect_vec();
        if missing_names.is_empty() {
            Ok(skipped_images)
        } else {
            Err(TrainingError::PeopleWithoutFaces(missing_names))
        }
    }
}
