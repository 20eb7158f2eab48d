//! Decoding a detector's training data, and holding some of it out.

use std::path::Path;

use itertools::Itertools;
use pyranet_data::{
    ChannelMode, Channels, ImageReader, Listing, Source, ValueRanges,
    boxes::{BoxSource, BoxedImage},
    split::hold_out,
};
use pyranet_models::detector::ImagePyramid;
use rand::{SeedableRng, seq::SliceRandom};

use super::{
    config::DetectorConfig,
    data::{DetectionData, ObjectSource},
    scene::{Object, Scene, SceneKind, count_objects},
};
use crate::{
    Generator,
    memory::{Allocation, check_allocation},
    run::{DataRole, Event, TrainingError, TrainingObserver, Warning, report_notes},
    whole_images::{MappedImages, map_whole_images},
};

/// The images of a listing that are looked at to tell whether it has colour.
const COLOUR_SAMPLE_COUNT: usize = 16;
/// The samples that are kept across the smallest object, and across a background photograph.
const OBJECT_RESOLUTION: f32 = 48.0;
const BACKGROUND_RESOLUTION: f32 = 1000.0;

/// A detector's decoded training data.
pub(super) struct Scenes {
    pub classes: Vec<String>,
    pub channels: Channels,
    pub train: Vec<Scene>,
    pub validation: Vec<Scene>,
    pub value_ranges: ValueRanges,
}

struct Loader<'a> {
    config: &'a DetectorConfig,
    max_value: Option<f64>,
    skips_unreadable: bool,
    observer: &'a mut dyn TrainingObserver,
    scenes: Scenes,
}

pub(super) fn list_boxed_images(name: &Path, images: &[BoxedImage]) -> Listing {
    Listing::of_files(images.iter().map(|image| image.path.clone())).with_name(name)
}

fn has_colour(mut listing: Listing) -> Result<bool, TrainingError> {
    let step = listing.len().div_ceil(COLOUR_SAMPLE_COUNT).max(1);
    listing.remove(&(0..listing.len()).filter(|index| index % step != 0).collect_vec());
    listing.set_channel_mode(ChannelMode::Auto);
    let mut reader = ImageReader::new(listing)?;
    let outcomes = reader.map_images(0..reader.count_images(), |_, image| image.channels == Channels::Rgb);
    Ok(outcomes.into_iter().any(|has_colour| has_colour == Ok(true)))
}

/// Whether the crops of `class` are negatives: it is `background`, or negates one of `classes`, as `non-face` does.
fn is_background_class(class: &str, classes: &[String]) -> bool {
    let simplify = |name: &str| name.to_lowercase().replace(|character: char| !character.is_alphanumeric(), "");
    let class = simplify(class);
    let negates =
        |other: &String| ["no", "non", "not"].iter().any(|prefix| class == format!("{prefix}{}", simplify(other)));
    classes.len() > 1
        && (["background", "negative", "negatives", "neg"].contains(&class.as_str()) || classes.iter().any(negates))
}

pub(super) fn load_scenes(
    data: DetectionData,
    config: &DetectorConfig,
    observer: &mut dyn TrainingObserver,
) -> Result<Scenes, TrainingError> {
    let objects = match &data.objects {
        ObjectSource::Boxes(source) => list_boxed_images(&source.name, select_training_images(source)),
        ObjectSource::Crops(source) if data.background.is_none() => {
            return Err(TrainingError::NoBackground(source.train.name().into()));
        }
        ObjectSource::Crops(source) => source.train.clone(),
    };
    // If only one of the two had colour, that alone would tell the objects from the background.
    let mut is_in_colour = has_colour(objects)?;
    for listing in data.background.iter().flat_map(|(_, listings)| listings) {
        is_in_colour = is_in_colour && has_colour(listing.clone())?;
    }
    let scenes = Scenes {
        classes: Vec::new(),
        channels: if is_in_colour { Channels::Rgb } else { Channels::Grey },
        train: Vec::new(),
        validation: Vec::new(),
        value_ranges: ValueRanges::default(),
    };
    let mut loader =
        Loader { config, max_value: data.options.max_value, skips_unreadable: data.skips_unreadable, observer, scenes };
    let is_crops = matches!(data.objects, ObjectSource::Crops(_));
    match data.objects {
        ObjectSource::Boxes(source) => loader.add_boxes(&source)?,
        ObjectSource::Crops(source) => loader.add_crops(*source)?,
    }
    if let Some((path, listings)) = data.background {
        loader.add_background(&path, listings, is_crops)?;
    }
    Ok(loader.scenes)
}

/// The first split that has images.
pub(super) fn select_training_images(source: &BoxSource) -> &[BoxedImage] {
    [&source.train, &source.validation].into_iter().find(|images| !images.is_empty()).unwrap_or(&source.test)
}

impl Loader<'_> {
    /// `get_spacing` gives the finest spacing at which an image of some area is sampled.
    fn decode_pyramids(
        &mut self,
        mut listing: Listing,
        get_spacing: impl Fn(usize) -> f32 + Sync,
    ) -> Result<MappedImages<ImagePyramid>, TrainingError> {
        let channels = self.scenes.channels;
        listing.set_channel_mode(channels.into());
        listing.set_max_value(self.max_value);
        if let Some(area) = listing.median_size().map(|size| size.area()) {
            let level_count = (get_spacing(area) * std::f32::consts::SQRT_2).log2().max(0.0) as u32;
            let kept_area = area.unbounded_shr(2 * level_count) * 4 / 3;
            check_allocation(Allocation::Photographs, listing.len().saturating_mul(kept_area * channels.count()))?;
        }
        let images = map_whole_images(listing, self.skips_unreadable, self.observer, |_, image| {
            let mut pyramid = ImagePyramid::new(image.as_view()?, channels);
            pyramid.discard_detail(get_spacing(image.size.area()));
            Ok(pyramid)
        })?;
        self.scenes.value_ranges.extend(images.reader.get_value_ranges().iter().copied());
        Ok(images)
    }

    fn report_scenes(&mut self, role: DataRole, name: &Path, description: &str, scenes: &[Scene]) {
        let (image_count, object_count) = (scenes.len(), scenes.iter().flat_map(Scene::iter_objects).count());
        self.observer.on_event(&Event::ObjectsLoaded { role, name, description, image_count, object_count });
    }

    fn create_generator(&self) -> Generator {
        Generator::seed_from_u64(self.config.seed)
    }

    fn add_scenes(&mut self, scenes: Vec<Scene>, held_out_indices: &[usize]) {
        let mut is_held_out = vec![false; scenes.len()];
        held_out_indices.iter().for_each(|&index| is_held_out[index] = true);
        for (scene, is_held_out) in scenes.into_iter().zip(is_held_out) {
            if is_held_out { &mut self.scenes.validation } else { &mut self.scenes.train }.push(scene);
        }
    }

    /// Holds out a share of each class, with an image counted for its rarest one.
    fn split_scenes(&mut self, scenes: Vec<Scene>, groups: &[usize]) {
        let counts = count_objects(&scenes, self.scenes.classes.len());
        let find_label = |scene: &Scene| {
            let classes = scene.iter_objects().map(|object| object.class);
            classes.min_by_key(|&class| (counts[class], class)).unwrap_or(self.scenes.classes.len())
        };
        let labels = scenes.iter().map(find_label).collect_vec();
        let mut indices = Vec::new();
        if self.config.validation > 0.0 {
            indices = hold_out(&labels, groups, self.config.validation, &mut self.create_generator());
        }
        let (training_count, held_out_count) = (scenes.len() - indices.len(), indices.len());
        if held_out_count > 0 {
            self.observer.on_event(&Event::HeldOut { training_count, held_out_count, validates: true });
        }
        self.add_scenes(scenes, &indices);
    }

    fn add_boxes(&mut self, source: &BoxSource) -> Result<(), TrainingError> {
        source.notes.iter().for_each(|note| self.observer.on_warning(&Warning::SourceNote(note.clone())));
        let training_images = select_training_images(source);
        let training_boxes = training_images.iter().flat_map(|image| &image.boxes).filter(|found| !found.is_ignored);
        let trained_classes = training_boxes.clone().map(|found| found.class).sorted().dedup().collect_vec();
        let min_side = training_boxes.map(|found| (found.width * found.height).sqrt()).reduce(f32::min);
        let spacing = min_side.ok_or_else(|| TrainingError::NoBoxes(source.name.clone()))? / OBJECT_RESOLUTION;
        self.scenes.classes = trained_classes.iter().map(|&class| source.classes[class].clone()).collect();

        let decode_split = |loader: &mut Self, role, images: &[BoxedImage]| {
            let decoded = loader.decode_pyramids(list_boxed_images(&source.name, images), |_| spacing)?;
            let create_scene = |(index, pyramid): (usize, _)| {
                let objects = images[index].boxes.iter().filter_map(|found| {
                    Some(Object { class: trained_classes.binary_search(&found.class).ok()?, ..found.into() })
                });
                let name = decoded.reader.get_name(index);
                Scene { name, kind: SceneKind::Labelled, pyramid, objects: objects.collect() }
            };
            let scenes = decoded.results.into_iter().map(create_scene).collect_vec();
            loader.report_scenes(role, &source.name, &source.description, &scenes);
            Ok::<_, TrainingError>(scenes)
        };
        let scenes = decode_split(self, DataRole::Training, training_images)?;
        if source.train.is_empty() || source.validation.is_empty() {
            self.split_scenes(scenes, &[]);
        } else {
            self.scenes.train = scenes;
            self.scenes.validation = decode_split(self, DataRole::Validation, &source.validation)?;
        }
        Ok(())
    }

    fn add_crops(&mut self, mut source: Source) -> Result<(), TrainingError> {
        report_notes(&mut source, self.observer);
        let name = source.train.name().to_owned();
        let listing = source.train.label_by_directory().unwrap_or(source.train);
        let all_classes = listing.classes().to_vec();
        let (background_classes, classes): (Vec<_>, Vec<_>) =
            all_classes.iter().cloned().partition(|class| is_background_class(class, &all_classes));
        background_classes.iter().for_each(|class| self.observer.on_event(&Event::ClassIsBackground(class)));
        self.scenes.classes = if all_classes.is_empty() { vec!["object".into()] } else { classes };

        let MappedImages { results, reader } =
            self.decode_pyramids(listing, |area| (area as f32).sqrt() / OBJECT_RESOLUTION)?;
        let groups = results.iter().filter_map(|&(index, _)| reader.get_group(index)).collect_vec();
        let create_scene = |(index, pyramid): (usize, ImagePyramid)| {
            let find_class = |label: usize| self.scenes.classes.iter().position(|class| *class == all_classes[label]);
            let class = reader.get_label(index).map_or(Some(0), find_class);
            let objects =
                Vec::from_iter(class.map(|class| Object { class, pose: pyramid.get_bounds(), is_ignored: false }));
            Scene { name: reader.get_name(index), kind: SceneKind::Crop, pyramid, objects }
        };
        let scenes = results.into_iter().map(create_scene).collect_vec();
        self.report_scenes(DataRole::Training, &name, "each image is a crop", &scenes);
        self.split_scenes(scenes, &groups);
        Ok(())
    }

    /// With `holds_out`, some are kept for validation, to paste held-out crops on.
    fn add_background(&mut self, path: &Path, listings: Vec<Listing>, holds_out: bool) -> Result<(), TrainingError> {
        let mut scenes = Vec::new();
        for listing in listings {
            let listing = listing.into_whole_images().with_name(path);
            let MappedImages { results, reader } =
                self.decode_pyramids(listing, |area| (area as f32).sqrt() / BACKGROUND_RESOLUTION)?;
            scenes.extend(results.into_iter().map(|(index, pyramid)| Scene {
                name: reader.get_name(index),
                kind: SceneKind::Background,
                pyramid,
                objects: Vec::new(),
            }));
        }
        self.report_scenes(DataRole::Training, path, "background", &scenes);
        let mut indices = (0..scenes.len()).collect_vec();
        indices.shuffle(&mut self.create_generator());
        indices.truncate(if holds_out { (self.config.validation * scenes.len() as f64) as usize } else { 0 });
        self.add_scenes(scenes, &indices);
        Ok(())
    }
}
