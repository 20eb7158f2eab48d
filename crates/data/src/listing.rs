//! The contents of a source, before any image is decoded.

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
    sync::Arc,
};

use itertools::Itertools;
use pyranet_kernels::{
    Size,
    image::{Images, ValueRange},
};
use rayon::prelude::*;

pub(crate) use crate::file_loader::Entry;
use crate::{
    ChannelMode, Dataset, Error, Origins, ValueRanges,
    arrays::rows::ArrayRows,
    dataset::compute_median_size,
    decode::read_size,
    error::WithPath,
    file_loader::{check_not_faint, load_files},
    labels::Labels,
    options::Setting,
    range_scope::RangeScope,
    region::Region,
    value_range::RangeRules,
};

#[derive(Debug, Clone)]
pub(crate) enum Content {
    Files(Vec<Entry>),
    Array(ArrayRows),
}

impl Content {
    pub fn get_entries(&self) -> &[Entry] {
        if let Self::Files(entries) = self { entries } else { &[] }
    }

    pub fn get_rows(&self) -> Option<&ArrayRows> {
        if let Self::Array(rows) = self { Some(rows) } else { None }
    }
}

/// What [`Listing::load_indexed`] gives.
#[derive(Debug)]
pub struct LoadedImages {
    /// The readable images.
    pub data: Dataset,
    /// Why each of the others cannot be read.
    pub errors: Vec<Error>,
    /// Their indices in the listing.
    pub failed_indices: Vec<usize>,
}

/// Images that are listed, with their labels if there are any, but not yet decoded.
#[derive(Debug, Clone)]
pub struct Listing {
    pub(crate) name: PathBuf,
    pub(crate) content: Content,
    pub(crate) labels: Labels,
    /// Where the labels come from, such as `directory names`.
    pub(crate) label_source: String,
    pub(crate) groups: Vec<usize>,
    /// The manifest or the array files that it was read from.
    pub(crate) container_files: Vec<PathBuf>,
    pub(crate) channel_mode: ChannelMode,
    pub(crate) range_rules: RangeRules,
    /// The data set that it is a part of; `None` if it is all of it.
    pub(crate) range_scope: Option<Arc<RangeScope>>,
}

impl Listing {
    pub(crate) fn new(name: &Path, content: Content) -> Self {
        Self {
            name: name.into(),
            content,
            labels: Labels::default(),
            label_source: String::new(),
            groups: Vec::new(),
            container_files: Vec::new(),
            channel_mode: ChannelMode::default(),
            range_rules: RangeRules::default(),
            range_scope: None,
        }
    }

    /// Unlabelled image files.
    pub fn of_files(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        Self::new(Path::new("images"), Content::Files(paths.into_iter().map(Entry::from).collect()))
    }

    /// The path that was listed, followed by `#` and the split's name if the file has several splits.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// The same listing, which messages call `name`.
    pub fn with_name(self, name: &Path) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Every file that was read to list the images, or is read to load them.
    pub fn list_files(&self) -> impl Iterator<Item = &Path> {
        let entries = self.content.get_entries();
        self.container_files.iter().chain(entries.iter().map(|entry| &entry.path)).map(PathBuf::as_path)
    }

    /// The number of images.
    pub fn len(&self) -> usize {
        match &self.content {
            Content::Files(entries) => entries.len(),
            Content::Array(rows) => rows.len(),
        }
    }

    /// Whether there are no images.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The class names; none if there are no labels.
    pub fn classes(&self) -> &[String] {
        &self.labels.classes
    }

    /// The index of the class of image `index`, if there are labels.
    pub fn get_label(&self, index: usize) -> Option<usize> {
        self.labels.indices.get(index).copied()
    }

    /// A copy that has labels, for a task that takes a single class. Without labels of its own, its images must be all
    /// in one directory that was listed, which names their class.
    pub fn label_by_directory(&self) -> Option<Self> {
        if self.has_labels() {
            return Some(self.clone());
        }
        let directory = self.iter_paths().map(Path::parent).all_equal_value().ok()??;
        let name = std::path::absolute(directory).ok()?.file_name().filter(|_| self.name.is_dir())?.to_owned();
        let labels = Labels::from_names(std::iter::repeat_n(&*name.to_string_lossy(), self.len()));
        Some(Self { labels, label_source: "the directory's name".into(), ..self.clone() })
    }

    /// Where the labels come from, such as ``column `label` of train.csv``; `None` if there are no labels.
    pub fn get_label_source(&self) -> Option<&str> {
        self.has_labels().then_some(&self.label_source)
    }

    pub(crate) fn has_labels(&self) -> bool {
        !self.labels.classes.is_empty()
    }

    /// The median height and width of up to 101 evenly spaced images; `None` if none can be read.
    pub fn median_size(&self) -> Option<Size> {
        match &self.content {
            Content::Array(rows) => compute_median_size(&rows.list_sizes()),
            Content::Files(entries) => {
                let get_size =
                    |entry: &Entry| entry.region.map(Region::get_size).or_else(|| read_size(&entry.path).ok());
                let step = entries.len().div_ceil(101).max(1);
                let sizes: Vec<_> = entries.par_iter().step_by(step).filter_map(get_size).collect();
                compute_median_size(&sizes)
            }
        }
    }

    /// Divides the listing into batches of at most `batch_size` files, without labels. An array is one batch.
    /// In [`ChannelMode::Auto`], each batch is grey or RGB according to its own images.
    pub fn into_batches(mut self, batch_size: usize) -> Vec<Self> {
        if let Content::Files(entries) = &self.content {
            self.range_scope
                .get_or_insert_with(|| RangeScope::from_paths([], entries.iter().map(|entry| &entry.path)).into());
        }
        let create_batch = |content| Self {
            channel_mode: self.channel_mode,
            range_rules: self.range_rules.clone(),
            range_scope: self.range_scope.clone(),
            ..Self::new(&self.name, content)
        };
        match self.content {
            Content::Files(entries) => {
                entries.chunks(batch_size.max(1)).map(|batch| create_batch(Content::Files(batch.to_vec()))).collect()
            }
            array => vec![create_batch(array)],
        }
    }

    /// Selects the channels of the loaded images. The default is [`ChannelMode::Grey`].
    pub fn set_channel_mode(&mut self, mode: ChannelMode) {
        self.channel_mode = mode;
    }

    /// Declares the pixel value that means white, as [`Options::max_value`](crate::Options::max_value) does.
    pub fn set_max_value(&mut self, max_value: Option<f64>) {
        self.range_rules.max_value = max_value;
    }

    /// Reads the images for a trained model, which has the `recorded` ranges. The range of another sample type is
    /// inferred only where it is evident, unless the model `is_trained_further` and so will record it.
    pub fn set_model_ranges(&mut self, recorded: &[ValueRange], is_trained_further: bool) {
        self.range_rules.recorded = recorded.to_vec();
        self.range_rules.is_model_fixed = !is_trained_further;
    }

    /// Makes `listings` one data set, whose value ranges are inferred from all of them. The splits of a
    /// [`Source`](crate::Source) already are.
    ///
    /// Fails if their one-hot labels have different widths, since it is then unknown which columns correspond.
    pub fn link_listings<'a>(listings: impl IntoIterator<Item = &'a mut Self>) -> Result<(), Error> {
        let listings = listings.into_iter().collect_vec();
        let widths = listings.iter().flat_map(|listing| {
            listing
                .content
                .get_rows()
                .into_iter()
                .flat_map(ArrayRows::list_one_hot_widths)
                .map(|width| (&listing.name, width))
        });
        if let Some(((other, expected), (name, actual))) = widths.tuple_windows().find(|(a, b)| a.1 != b.1) {
            let reason = format!(
                "its one-hot labels have {actual} columns, but those of {} have {expected}; give both a column for every class",
                other.display()
            );
            return Err(Error::new(name, reason));
        }
        if listings.len() > 1 {
            let summaries =
                listings.iter().filter_map(|listing| listing.content.get_rows()).flat_map(ArrayRows::list_summaries);
            let paths = listings.iter().flat_map(|listing| listing.content.get_entries()).map(|entry| &entry.path);
            let scope = Arc::new(RangeScope::from_paths(summaries, paths));
            for listing in listings {
                listing.range_scope = Some(scope.clone());
            }
        }
        Ok(())
    }

    /// The bytes that [`Self::load`] allocates for the images at `size`. In [`ChannelMode::Auto`] they count as RGB,
    /// unless they are grey arrays.
    pub fn count_load_bytes(&self, size: Size) -> usize {
        let mode = match &self.content {
            Content::Array(rows) if rows.is_movable(size, self.channel_mode) => return 0,
            // `load` rejects such a size before it allocates.
            _ if size.check_as_input().is_err() => return 0,
            Content::Array(rows) => rows.resolve_mode(self.channel_mode),
            Content::Files(_) => self.channel_mode,
        };
        self.len().saturating_mul(size.area() * mode.get_max_channels().count())
    }

    /// Decodes every image and resizes it to `size`, calling `on_progress` after each file. Images that cannot
    /// be read are omitted, and their errors are returned in order.
    pub fn load(self, size: Size, on_progress: &(dyn Fn() + Sync)) -> Result<(Dataset, Vec<Error>), Error> {
        self.load_indexed(size, on_progress).map(|loaded| (loaded.data, loaded.errors))
    }

    /// As [`Self::load`], with the indices of the omitted images.
    pub fn load_indexed(self, size: Size, on_progress: &(dyn Fn() + Sync)) -> Result<LoadedImages, Error> {
        let image_count = self.len();
        size.check_as_input().with_path(&self.name)?;
        if let Some(max_value) =
            self.range_rules.max_value.filter(|max_value| !(max_value.is_finite() && *max_value > 0.0))
        {
            return Err(Error::new(&self.name, format!("{} must be above 0, not {max_value}", Setting::MAX_VALUE)));
        }
        let mut data = Dataset {
            images: Images::new(size, Vec::new()).with_path(&self.name)?,
            classes: self.labels.classes,
            labels: self.labels.indices,
            groups: self.groups,
            sizes: Vec::new(),
            file_hashes: Vec::new(),
            origins: Origins::Files(Vec::new()),
            value_ranges: ValueRanges::default(),
        };
        let (mut failed_indices, mut unreadable) = (Vec::new(), Vec::new());
        data.images = match self.content {
            Content::Array(rows) => {
                let scope =
                    self.range_scope.unwrap_or_else(|| RangeScope::new(rows.list_summaries(), std::iter::empty).into());
                data.sizes = rows.list_sizes();
                data.file_hashes = vec![None; image_count];
                data.origins = rows.create_origins(&self.name);
                let (images, ranges) = rows
                    .load(size, self.channel_mode, &self.range_rules, |sample_type| scope.find_total(sample_type))
                    .with_path(&self.name)?;
                data.value_ranges.extend(ranges);
                images
            }
            Content::Files(entries) => {
                let own_scope = OnceCell::new();
                let create_own_scope = || RangeScope::from_paths([], entries.iter().map(|entry| &entry.path));
                let get_scope =
                    || self.range_scope.as_deref().unwrap_or_else(|| own_scope.get_or_init(create_own_scope));
                let (images, results) =
                    load_files(&entries, size, self.channel_mode, &self.range_rules, get_scope, on_progress)
                        .with_path(&self.name)?;
                if !data.labels.is_empty() {
                    check_not_faint(&results).with_path(&self.name)?;
                }
                data.sizes = results.iter().map(|result| result.as_ref().map_or(size, |info| info.size)).collect();
                data.file_hashes =
                    results.iter().map(|result| result.as_ref().ok().map(|info| info.file_hash)).collect();
                data.origins = Origins::Files(entries.into_iter().map(|entry| entry.path).collect());
                data.value_ranges.extend(results.iter().flatten().map(|info| info.range));
                (failed_indices, unreadable) =
                    results.into_iter().enumerate().filter_map(|(index, result)| Some((index, result.err()?))).unzip();
                images
            }
        };
        if !failed_indices.is_empty() {
            data.remove(&failed_indices);
            let labels = Labels { classes: data.classes, indices: data.labels }.remove_empty_classes();
            data.classes = labels.classes;
            data.labels = labels.indices;
        }
        Ok(LoadedImages { data, errors: unreadable, failed_indices })
    }
}
