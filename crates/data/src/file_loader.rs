//! Decoding, cropping and resizing image files on all cores.

use std::{
    hash::BuildHasher,
    path::{Path, PathBuf},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use pyranet_kernels::{
    Size,
    image::{Channels, Images, SampleType},
};
use rayon::prelude::*;

use crate::{
    ChannelMode, DecodedImage, Error,
    decode::read_raster,
    error::{ParseError, WithPath, ensure},
    options::Setting,
    pixel_buffer::{PixelBuffer, SlotFormat},
    range_scope::{RangeScope, Totals},
    region::Region,
    value_range::{AppliedRange, Declaration, RangeRules},
};

/// An image file, or a region of one.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub path: PathBuf,
    pub region: Option<Region>,
}

impl From<PathBuf> for Entry {
    fn from(path: PathBuf) -> Self {
        Self { path, region: None }
    }
}

/// What a [`Dataset`](crate::Dataset) keeps about a file, besides its pixels.
#[derive(Clone, Copy)]
pub(crate) struct FileInfo {
    /// Of the region, before resizing.
    pub size: Size,
    pub file_hash: u64,
    pub range: AppliedRange,
    /// Whether the file has a largest value of 1, and a wider range that nothing declares.
    is_faint: bool,
    /// Whether the decoded file has colour, even outside the region.
    has_colour: bool,
}

struct DecodedFile<'a> {
    path: &'a Path,
    image: DecodedImage,
    info: FileInfo,
}

/// One pass over the entries, which ends early if a file needs a total that is not in `totals`, or an RGB slot.
struct Pass<'a> {
    format: SlotFormat,
    max_channels: Channels,
    rules: &'a RangeRules,
    totals: &'a Totals,
    missing_type: OnceLock<SampleType>,
    needs_rgb: AtomicBool,
}

/// The images of all `entries` at `size`, and each one's outcome. `get_scope` is called only if a range is inferred.
pub(crate) fn load_files<'a>(
    entries: &[Entry],
    size: Size,
    mode: ChannelMode,
    rules: &RangeRules,
    get_scope: impl Fn() -> &'a RangeScope,
    on_progress: &(dyn Fn() + Sync),
) -> Result<(Images, Vec<Result<FileInfo, Error>>), ParseError> {
    let mut buffer = PixelBuffer::new(entries.len(), size, mode.get_min_channels())?;
    let mut results = vec![None; entries.len()];
    let mut totals = Totals::new();
    let (mut max_channels, mut on_progress) = (mode.get_max_channels(), on_progress);
    loop {
        let format = buffer.get_format();
        let pass = Pass {
            format,
            max_channels,
            rules,
            totals: &totals,
            missing_type: OnceLock::new(),
            needs_rgb: false.into(),
        };
        let tasks = buffer.par_iter_slots().zip(entries).zip(&mut results);
        tasks.for_each_init(
            || None,
            |last_file, ((slot, entry), result)| {
                if result.is_none() && !pass.is_interrupted() {
                    *result = pass.load_entry(slot, entry, last_file).with_path(&entry.path).transpose();
                    if result.is_some() {
                        on_progress();
                    }
                }
            },
        );
        if pass.needs_rgb.into_inner() {
            buffer.promote_to_rgb(|index| results[index].is_some())?;
        } else if let Some(sample_type) = pass.missing_type.into_inner() {
            totals.insert(sample_type, get_scope().find_total(sample_type));
        } else if format.channels < max_channels {
            // Cropping or resizing removed all colour. Files that had any are read again, to get the pixels and the
            // hashes of `ChannelMode::Grey`. Their progress is already reported.
            for result in &mut results {
                result.take_if(|result| result.as_ref().is_ok_and(|info| info.has_colour));
            }
            max_channels = Channels::Grey;
            on_progress = &|| ();
        } else {
            return Ok((buffer.into_images()?, results.into_iter().flatten().collect()));
        }
    }
}

/// Fails if a whole split would be black, as 0/1 masks are beside a split of 0/255 masks.
pub(crate) fn check_not_faint(results: &[Result<FileInfo, Error>]) -> Result<(), ParseError> {
    let mut files = results.iter().flatten();
    let Some(first) = files.next().filter(|first| first.is_faint && results.len() > 1) else { return Ok(()) };
    ensure!(
        !files.all(|file| file.is_faint),
        "no pixel value in it exceeds 1, so its images would be black in the range {}; save all splits alike, or give \
         the value that means white with {}",
        first.range,
        Setting::MAX_VALUE
    );
    Ok(())
}

impl Pass<'_> {
    fn is_interrupted(&self) -> bool {
        self.missing_type.get().is_some() || self.needs_rgb.load(Ordering::Relaxed)
    }

    /// Returns `None` if the file must wait for the next pass.
    fn decode_file<'a>(&self, path: &'a Path) -> Result<Option<DecodedFile<'a>>, ParseError> {
        let raster = read_raster(path, self.max_channels)?;
        let own = raster.summarize_colours();
        let Some(range) = raster.choose_range(self.rules, own, self.totals.get(&raster.sample_type).copied())? else {
            self.missing_type.get_or_init(|| raster.sample_type);
            return Ok(None);
        };
        let is_faint = own.max == 1.0
            && range.range.max_value > 1.0
            && !range.range.clips
            && raster.declaration == Declaration::None;
        let image = raster.convert_to_image(range.range.max_value, self.max_channels)?;
        // Pixels identify a file through links, copies and any spelling of its path. Those of a file without colour
        // are grey in every mode.
        let file_hash = foldhash::quality::FixedState::default().hash_one((image.size, &image.pixels));
        let info =
            FileInfo { size: image.size, file_hash, range, is_faint, has_colour: image.channels == Channels::Rgb };
        Ok(Some(DecodedFile { path, image, info }))
    }

    /// Writes the resized image to `slot`, or returns `None` if the entry must wait for the next pass. `last_file`
    /// caches the decoded file for consecutive crops of it.
    fn load_entry<'a>(
        &self,
        slot: &mut [u8],
        entry: &'a Entry,
        last_file: &mut Option<DecodedFile<'a>>,
    ) -> Result<Option<FileInfo>, ParseError> {
        let file = match last_file.take().filter(|file| file.path == entry.path) {
            Some(file) => file,
            None => match self.decode_file(&entry.path)? {
                Some(file) => file,
                None => return Ok(None),
            },
        };
        let info = file.info;
        let image = match entry.region {
            Some(region) => region.crop_image(&last_file.insert(file).image)?,
            None => file.image,
        };
        if !self.format.try_write_image(&image, slot)? {
            self.needs_rgb.store(true, Ordering::Relaxed);
            return Ok(None);
        }
        Ok(Some(FileInfo { size: image.size, ..info }))
    }
}
