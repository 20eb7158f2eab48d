//! The INPUT arguments of `predict` and `detect`, listed a batch at a time.

use std::{iter::Peekable, ops::Range, path::PathBuf, slice};

use anyhow::{Result, ensure};
use pyranet_data::{Error, Listing, Source};

use crate::{console, flags::DataOptions};

const BATCH_SIZE: usize = 1024;

type ListingStream = Box<dyn Iterator<Item = Result<Listing, Error>> + Send>;

pub struct InputQueue<'a> {
    paths: Peekable<slice::Iter<'a, PathBuf>>,
    options: &'a DataOptions,
}

impl<'a> InputQueue<'a> {
    pub fn new(paths: &'a [PathBuf], options: &'a DataOptions) -> Self {
        Self { paths: paths.iter().peekable(), options }
    }

    /// The batches of the next run of image files, or of the next other path. A closed pipe ends the reading.
    pub fn take_stream(&mut self) -> Option<ListingStream> {
        if console::is_stdout_closed() {
            return None;
        }
        let files = std::iter::from_fn(|| self.paths.next_if(|path| Source::names_one_image(path)));
        let mut images = Listing::of_files(files.cloned());
        if !images.is_empty() {
            images.set_max_value(self.options.max_value);
            return Some(Box::new(images.into_batches(BATCH_SIZE).into_iter().map(Ok)));
        }
        let stream = Source::stream(self.paths.next()?, &self.options.to_reader_options(), BATCH_SIZE);
        Some(stream.unwrap_or_else(|error| Box::new([Err(error)].into_iter())))
    }

    /// An input that was not reached and does not exist is a failure all the same.
    pub fn list_missing(self) -> Vec<Error> {
        self.paths.filter_map(|path| Source::check_exists(path).err()).collect()
    }
}

/// The indices of `image_count` photographs, as many at a time as keep all threads busy, until the pipe is closed.
pub fn split_photographs(image_count: usize) -> impl Iterator<Item = Range<usize>> {
    let batch_size = 4 * rayon::current_num_threads();
    let starts = (0..image_count).step_by(batch_size).take_while(|_| !console::is_stdout_closed());
    starts.map(move |start| start..image_count.min(start + batch_size))
}

/// Counts the inputs that cannot be read.
#[derive(Default)]
pub struct Failures {
    count: usize,
}

impl Failures {
    pub fn report(&mut self, error: &Error) {
        console::write_stderr(format!("unreadable: {}", console::spell_flags(error)));
        self.count += 1;
    }

    pub fn check(&self, options: &DataOptions) -> Result<()> {
        ensure!(self.count == 0 || options.skip_unreadable, "{} inputs could not be read", self.count);
        Ok(())
    }
}
