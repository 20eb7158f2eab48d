use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
};

use foldhash::fast::RandomState;
use itertools::Itertools;
use pyranet_kernels::{ShapeError, Size, ensure_shape, image::Images};

use crate::{
    channel_mode::convert_losslessly, class_names::match_classes, labels::hash_group_name, value_range::ValueRanges,
};

/// Decoded images of one size, with their metadata.
#[derive(Debug, Clone, PartialEq)]
pub struct Dataset {
    /// The resized images.
    pub images: Images,
    /// The class names. Empty if the data has no labels.
    pub classes: Vec<String>,
    /// Each image's index into `classes`. Empty if the data has no labels.
    pub labels: Vec<usize>,
    /// Each image's group, such as a person; empty if there are none. See [`Self::find_split_groups`].
    pub groups: Vec<usize>,
    /// Each image's size before it was resized.
    pub sizes: Vec<Size>,
    /// A hash of the whole decoded file that each image was cropped from; `None` for a row of an array.
    pub file_hashes: Vec<Option<u64>>,
    /// Where each image came from.
    pub origins: Origins,
    /// How the pixel values became levels.
    pub value_ranges: ValueRanges,
}

/// Where the images of a [`Dataset`] came from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origins {
    /// The path of each image.
    Files(Vec<PathBuf>),
    /// The name of an array, and each image's row in it.
    Rows(String, Vec<usize>),
}

impl Origins {
    /// The path of image `index`, or its array's name and its row, as in `faces.npz#12`.
    pub fn name(&self, index: usize) -> String {
        match self {
            Self::Files(paths) => paths[index].display().to_string(),
            Self::Rows(array, rows) => format!("{array}#{}", rows[index]),
        }
    }
}

/// The entries at `indices`, or none if `column` is empty.
fn select_entries<T: Clone>(column: &[T], indices: &[usize]) -> Vec<T> {
    indices.iter().filter_map(|&index| column.get(index).cloned()).collect()
}

/// The median height and the median width; `None` if `sizes` is empty.
pub(crate) fn compute_median_size(sizes: &[Size]) -> Option<Size> {
    let find_median =
        |get_side: fn(&Size) -> usize| *sizes.iter().map(get_side).collect_vec().select_nth_unstable(sizes.len() / 2).1;
    (!sizes.is_empty()).then(|| Size::new(find_median(|size| size.height), find_median(|size| size.width)))
}

impl Dataset {
    /// Fails unless each image has a label among distinct `classes`, and an entry in each other column.
    pub fn check_labelled(&self) -> Result<(), ShapeError> {
        let image_count = self.images.len();
        let origin_count = match &self.origins {
            Origins::Files(paths) => paths.len(),
            Origins::Rows(_, rows) => rows.len(),
        };
        let group_count = if self.groups.is_empty() { image_count } else { self.groups.len() };
        for (column, length) in [
            ("labels", self.labels.len()),
            ("groups", group_count),
            ("sizes", self.sizes.len()),
            ("file_hashes", self.file_hashes.len()),
            ("origins", origin_count),
        ] {
            ensure_shape!(length == image_count, "`{column}` has {length} entries, expected {image_count}");
        }
        let class_count = self.classes.len();
        ensure_shape!(
            self.classes.iter().collect::<HashSet<_>>().len() == class_count,
            "two classes have the same name"
        );
        match self.labels.iter().find(|&&label| label >= class_count) {
            Some(label) => Err(ShapeError(format!("a label is {label}, but there are {class_count} classes"))),
            None => Ok(()),
        }
    }

    /// A copy of the images at `indices`. `classes` is unchanged.
    pub fn select(&self, indices: &[usize]) -> Self {
        self.select_metadata(self.images.select(indices), indices)
    }

    /// Moves the images at `indices` into a data set of their own, without copying the rest.
    pub fn split_off(&mut self, indices: &[usize]) -> Self {
        let selected = self.select(indices);
        self.remove(indices);
        selected
    }

    /// Removes the images at `indices`. `classes` is unchanged.
    pub fn remove(&mut self, indices: &[usize]) {
        if indices.is_empty() {
            return;
        }
        let mut is_kept = vec![true; self.images.len()];
        for &index in indices {
            is_kept[index] = false;
        }
        let kept_indices = is_kept.iter().positions(|&is_kept| is_kept).collect_vec();
        let mut images = self.take_images();
        images.retain(|index| is_kept[index]);
        *self = self.select_metadata(images, &kept_indices);
    }

    /// Adds the images of `other`, which must have the same size, matching its classes by name. The result is RGB if
    /// either data set is.
    pub fn append(&mut self, other: &Self) -> Result<(), ShapeError> {
        ensure_shape!(
            self.images.size() == other.images.size(),
            "cannot append images of {} to images of {}",
            other.images.size(),
            self.images.size()
        );
        ensure_shape!(self.labels.is_empty() == other.labels.is_empty(), "cannot combine labelled and unlabelled data");
        if !self.groups.is_empty() || !other.groups.is_empty() {
            self.groups = [self.fill_groups(), other.fill_groups()].concat();
        }
        let names = [&*self, other].map(|data| (0..data.images.len()).map(|index| data.origins.name(index).into()));
        self.origins = Origins::Files(names.into_iter().flatten().collect());
        let matched = match_classes(&other.classes, &self.classes);
        let new_classes = other.classes.iter().zip(matched).filter(|(_, index)| index.is_none());
        self.classes.extend(new_classes.map(|(class, _)| class.clone()));
        self.labels.extend(other.labels_among(&self.classes).into_iter().flatten());
        self.file_hashes.extend(&other.file_hashes);
        self.sizes.extend(&other.sizes);
        self.value_ranges.extend(other.value_ranges.iter().copied());
        self.images.append(&other.images);
        Ok(())
    }

    /// The declared groups, or else a group for each file or row.
    fn fill_groups(&self) -> Vec<usize> {
        let get_group =
            |index| self.groups.get(index).copied().unwrap_or_else(|| hash_group_name(self.origins.name(index)));
        (0..self.images.len()).map(get_group).collect()
    }

    /// A copy with the images of `classes` alone.
    pub fn only_classes(&self, classes: &[String]) -> Self {
        let labels = self.labels_among(classes);
        let kept = labels.iter().positions(Option::is_some).collect_vec();
        Self { classes: classes.to_vec(), labels: labels.into_iter().flatten().collect(), ..self.select(&kept) }
    }

    /// Spells each class as `known` does, which differs if an older model recorded a name that is not normalized.
    pub fn adopt_class_names(&mut self, known: &[String]) {
        let matched = match_classes(&self.classes, known);
        for (class, index) in self.classes.iter_mut().zip(matched) {
            if let Some(index) = index {
                class.clone_from(&known[index]);
            }
        }
    }

    /// Moves the images out, and leaves their labels and origins.
    pub fn take_images(&mut self) -> Images {
        let empty = self.images.select(&[]);
        std::mem::replace(&mut self.images, empty)
    }

    /// A data set of `images` with the metadata at `indices`.
    fn select_metadata(&self, images: Images, indices: &[usize]) -> Self {
        let origins = match &self.origins {
            Origins::Files(paths) => Origins::Files(select_entries(paths, indices)),
            Origins::Rows(array, rows) => Origins::Rows(array.clone(), select_entries(rows, indices)),
        };
        let (labels, groups, sizes) = (
            select_entries(&self.labels, indices),
            select_entries(&self.groups, indices),
            select_entries(&self.sizes, indices),
        );
        let file_hashes = select_entries(&self.file_hashes, indices);
        Self {
            images,
            classes: self.classes.clone(),
            labels,
            groups,
            sizes,
            file_hashes,
            origins,
            value_ranges: self.value_ranges.clone(),
        }
    }

    /// The number of images in each class.
    pub fn class_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.classes.len()];
        for &label in &self.labels {
            counts[label] += 1;
        }
        counts
    }

    /// Each image's class as an index into `classes`, matched by name; `None` if it is not there.
    pub fn labels_among(&self, classes: &[String]) -> Vec<Option<usize>> {
        let matched = match_classes(&self.classes, classes);
        self.labels.iter().map(|&label| matched[label]).collect()
    }

    /// The median height and width before resizing.
    pub fn median_size(&self) -> Option<Size> {
        compute_median_size(&self.sizes)
    }

    /// Pairs of an image here and the first image of `other` with the same pixels. If `other` is this
    /// data set, an image is not paired with itself. A grey level equals the RGB pixel that has it in every channel.
    pub fn duplicates_in(&self, other: &Self) -> Vec<(usize, usize)> {
        let first_indices: HashMap<_, _, RandomState> =
            other.images.iter().enumerate().rev().map(|(index, image)| (image, index)).collect();
        let pairs = self.images.iter().enumerate().filter_map(|(index, image)| {
            let image = convert_losslessly(image, self.images.channels(), other.images.channels())?;
            Some((index, *first_indices.get(&*image)?))
        });
        pairs.filter(|(index, earlier)| !std::ptr::eq(self, other) || index != earlier).collect()
    }
}
