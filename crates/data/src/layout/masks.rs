//! Finding segmentation masks among images. A name makes a file a candidate, and its pixels decide, so that
//! photographs of face masks stay.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::{
    aliases::MASK_WORDS,
    decode::read_image,
    tree::Tree,
    words::{has_word, is_distinctive, is_generic_name, split_words},
};

/// The number of files that are decoded to judge a set of them.
const SAMPLE_COUNT: usize = 4;
/// The number of grey levels that cover most of a mask.
const MASK_LEVEL_COUNT: usize = 4;

/// The mean share of pixels outside an image's commonest levels. A file that cannot be read alone, as one of 12-bit
/// values or of 16-bit class indices cannot, counts as `default_detail`.
fn measure_detail(paths: &[&Path], default_detail: f64) -> f64 {
    let measure_file = |path: &&Path| {
        let Ok(image) = read_image(path) else { return default_detail };
        let mut counts = [0_usize; 256];
        image.pixels.iter().for_each(|&level| counts[usize::from(level)] += 1);
        1.0 - counts.into_iter().k_largest(MASK_LEVEL_COUNT).sum::<usize>() as f64 / image.pixels.len() as f64
    };
    let details = paths.iter().step_by(paths.len().div_ceil(SAMPLE_COUNT).max(1)).map(measure_file).collect_vec();
    details.iter().sum::<f64>() / details.len() as f64
}

/// Whether `candidates` are mostly flat, and much more so than `images`.
fn are_masks(candidates: &[&Path], images: &[&Path]) -> bool {
    if candidates.is_empty() || images.is_empty() {
        return false;
    }
    let detail = measure_detail(candidates, 0.0);
    detail <= 0.5 && detail < measure_detail(images, 1.0) / 2.0
}

fn has_mask_word(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphabetic())
        .any(|word| MASK_WORDS.iter().any(|mask| mask.eq_ignore_ascii_case(word)))
}

/// The masks that were found in a directory's classes.
#[derive(Default)]
pub(super) struct Masks {
    removed: Vec<PathBuf>,
    /// Files that are named as masks, one for each other image, but whose pixels do not confirm it.
    doubtful: Vec<PathBuf>,
}

impl Masks {
    pub fn list_notes(&self) -> impl Iterator<Item = String> {
        let groups = [
            (&self.removed, "are segmentation masks and are skipped"),
            (&self.doubtful, "are named as segmentation masks, but do not look like them and are used"),
        ];
        groups.into_iter().filter_map(|(paths, text)| {
            Some(format!("{} images {text}, such as {}", paths.len(), paths.first()?.display()))
        })
    }
}

/// Moves the masks from `images`, which are below `directory` and in natural order, to `masks`.
///
/// The candidates are like `1_mask.png` and `masks/1.png`, or like `1.png` after `1.jpg`.
pub(super) fn remove_masks<'a>(directory: &Path, images: &mut Vec<&'a Path>, masks: &mut Masks) {
    let get_relative_path =
        |path: &'a Path| path.to_str().and_then(|path| path.get(directory.as_os_str().len()..)).unwrap_or_default();
    let relative_paths = images.iter().map(|path| get_relative_path(path)).collect_vec();
    let has_twin = |index: usize| {
        let Some(stem) = relative_paths[index].strip_suffix(".png") else { return false };
        let neighbours = [index.wrapping_sub(1), index + 1].map(|neighbour| relative_paths.get(neighbour));
        neighbours.into_iter().flatten().any(|path| path.rsplit_once('.').is_some_and(|(other, _)| other == stem))
    };
    let is_candidate =
        (0..images.len()).map(|index| has_mask_word(relative_paths[index]) || has_twin(index)).collect_vec();
    if !is_candidate.contains(&true) {
        return;
    }
    let select_images = |expected| {
        images.iter().zip(&is_candidate).filter(|(_, flag)| **flag == expected).map(|(path, _)| *path).collect_vec()
    };
    let (candidates, others) = (select_images(true), select_images(false));
    if are_masks(&candidates, &others) {
        masks.removed.extend(candidates.into_iter().map(Path::to_owned));
        *images = others;
    } else if candidates.len() == others.len() && relative_paths.iter().any(|path| has_mask_word(path)) {
        masks.doubtful.extend(candidates.into_iter().map(Path::to_owned));
    }
}

/// Whether `directory` has the masks of one of `siblings`, as `masks` has for `images` and `train_masks` for `train`.
pub(super) fn is_mask_directory(directory: &Tree, siblings: &[&Tree]) -> bool {
    if !has_word(&directory.name, MASK_WORDS) || !directory.has_images() {
        return false;
    }
    let get_stem = |tree: &Tree| {
        let words = split_words(&tree.name).into_iter();
        words.filter(|word| is_distinctive(word) && !MASK_WORDS.contains(&word.as_str())).collect_vec()
    };
    let stem = get_stem(directory);
    let others = siblings.iter().filter(|sibling| !has_word(&sibling.name, MASK_WORDS)).collect_vec();
    // The names suffice for `masks` beside `images`, but not for the class `label` beside `folder` and `pen`.
    if stem.is_empty() && !others.is_empty() && others.iter().all(|other| is_generic_name(&other.name)) {
        return true;
    }
    others.iter().any(|sibling| {
        // `images` is no class, but `face` and `face_mask` may both be.
        let is_counterpart = is_generic_name(&sibling.name) || (!stem.is_empty() && get_stem(sibling) == stem);
        is_counterpart && are_masks(&directory.list_images(), &sibling.list_images())
    })
}
