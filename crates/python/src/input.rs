//! Images from Python. `pyranet/_images.py` reduces every accepted type to arrays or paths.

use std::{path::PathBuf, str::FromStr};

use pyo3::{
    buffer::{ElementType, PyUntypedBuffer},
    exceptions::PyTypeError,
    prelude::*,
    types::{PyDict, PyString},
};
use pyranet_data::{ArrayView, ImageBatch, ImageView, Listing, NumberKind, Options, Shape, Source, ValueRange};
use pyranet_models::Model;
use pyranet_train::{ConfigError, NumberRange, check_batch, detection::DetectionData};

use crate::error::{Error, Result};

/// What messages call arrays.
pub const ARRAY_NAME: &str = "X";
/// The most files that are decoded between two checks for Ctrl-C.
const FILE_BATCH_SIZE: usize = 256;

pub type ListingStream = Box<dyn Iterator<Item = Result<Listing, pyranet_data::Error>> + Send>;

/// A C-contiguous array of numbers in native byte order.
pub struct ArrayBuffer {
    buffer: PyUntypedBuffer,
    kind: NumberKind,
}

impl ArrayBuffer {
    pub fn new(array: &Bound<'_, PyAny>) -> PyResult<Self> {
        let buffer = PyUntypedBuffer::get(array)?;
        let kind = match ElementType::from_format(buffer.format()) {
            ElementType::Bool => NumberKind::Bool,
            ElementType::SignedInteger { .. } => NumberKind::Signed,
            ElementType::UnsignedInteger { .. } => NumberKind::Unsigned,
            ElementType::Float { .. } => NumberKind::Float,
            ElementType::Unknown => return Err(PyTypeError::new_err("the array must hold numbers of up to 64 bits")),
        };
        if !buffer.is_c_contiguous() {
            return Err(PyTypeError::new_err("the array must be C-contiguous"));
        }
        Ok(Self { buffer, kind })
    }

    /// The array's only image, if it has 8-bit levels that `model` takes without a warning. Without `has_image_axis`, the
    /// array is that image.
    pub fn borrow_image(&self, has_image_axis: bool, options: &Options, model: &Model) -> Option<ImageView<'_>> {
        let (view, mut dimensions, start) = (self.get_view(), [1; 4], usize::from(!has_image_axis));
        let dimensions = dimensions.get_mut(..start + view.dimensions.len())?;
        dimensions[start..].copy_from_slice(view.dimensions);
        let is_flat = dimensions.len() == 2;
        let batch = ArrayView { dimensions, ..view }.borrow_levels(options, model.get_value_ranges())?;
        let size = batch.get_size();
        let is_suitable = if is_flat {
            Some(size) == model.get_source_size()
        } else {
            check_batch(model, batch, ARRAY_NAME).is_none()
        };
        if is_suitable && batch.count_images() == 1 {
            ImageView::new(view.bytes, size, batch.get_channels()).ok()
        } else {
            None
        }
    }

    #[allow(unsafe_code, reason = "PyO3 has no safe slice of a buffer that outlives the GIL, and a copy is too slow")]
    fn get_view(&self) -> ArrayView<'_> {
        let bytes = match self.buffer.len_bytes() {
            0 => &[],
            // SAFETY: the buffer is contiguous and has `length` bytes, which its exporter keeps allocated until `self` is
            // dropped. As with NumPy's own functions, the caller must not write to it from another thread meanwhile.
            length => unsafe { std::slice::from_raw_parts(self.buffer.buf_ptr().cast::<u8>(), length) },
        };
        ArrayView { bytes, dimensions: self.buffer.shape(), kind: self.kind, element_size: self.buffer.item_size() }
    }
}

enum Content {
    /// Each has an axis that indexes its images.
    Arrays(Vec<ArrayBuffer>),
    /// Anything that the command line reads.
    Paths(Vec<PathBuf>),
}

/// Images that are not yet read, with the options for reading them and any labels from Python.
#[pyclass(frozen, module = "pyranet._native")]
pub struct ImageInput {
    content: Content,
    /// The class name of each image. Without them, paths are a data set that has its own.
    labels: Option<Vec<String>>,
    options: Options,
    pub skips_unreadable: bool,
}

#[pymethods]
impl ImageInput {
    #[staticmethod]
    fn from_arrays(
        arrays: Vec<Bound<'_, PyAny>>,
        labels: Option<Vec<String>>,
        shape: &Bound<'_, PyAny>,
        max_value: &Bound<'_, PyAny>,
    ) -> Result<Self> {
        let content = Content::Arrays(arrays.iter().map(ArrayBuffer::new).collect::<PyResult<_>>()?);
        Ok(Self { content, labels, options: parse_array_options(shape, max_value)?, skips_unreadable: false })
    }

    #[staticmethod]
    fn from_paths(paths: Vec<PathBuf>, labels: Option<Vec<String>>, keywords: &Bound<'_, PyDict>) -> Result<Self> {
        let get_value = |keyword: &str| keywords.as_any().get_item(keyword);
        let parse_text = |keyword: &str| -> Result<Option<String>> { parse_keyword(keyword, &get_value(keyword)?) };
        let box_units = parse_keyword("box_units", &get_value("box_units")?)?;
        let options = Options {
            include: get_value("include")?.extract()?,
            label_pattern: parse_text("label_pattern")?,
            label_column: parse_text("label_column")?,
            unlabelled: get_value("unlabelled")?.extract()?,
            box_units,
            ..parse_array_options(&get_value("shape")?, &get_value("max_value")?)?
        };
        let skips_unreadable = get_value("skip_unreadable")?.is_truthy()?;
        Ok(Self { content: Content::Paths(paths), labels, options, skips_unreadable })
    }
}

impl ImageInput {
    pub fn has_paths(&self) -> bool {
        matches!(self.content, Content::Paths(_))
    }

    /// Lists the labelled data set, for a model that has `known_classes`. Uses rayon.
    pub fn open_source(&self, known_classes: &[String]) -> Result<Source> {
        let listing = match (&self.content, &self.labels) {
            (Content::Paths(paths), None) => {
                let options = Options { known_classes: known_classes.to_vec(), ..self.options.clone() };
                return Ok(Source::open_all(paths, &options)?);
            }
            (Content::Paths(paths), Some(_)) => {
                for path in paths.iter().filter(|path| !Source::names_one_image(path)) {
                    if !self.skips_unreadable || path.exists() {
                        Source::check_exists(path)?;
                        let message = format!("with y, each path must be one image, and {} is not", path.display());
                        return Err(Error::create_value_error(message));
                    }
                }
                self.list_files(paths)
            }
            (Content::Arrays(arrays), _) => Self::list_arrays(arrays, &self.options)?,
        };
        let create_error = || Error::create_value_error("an array requires y to be passed, but the target y is None");
        let labels = self.labels.as_ref().ok_or_else(create_error)?;
        Ok(listing.with_labels(labels)?.into())
    }

    /// Lists the boxes or the crops at the paths. Uses rayon.
    pub fn open_detection_data(&self) -> Result<DetectionData> {
        let Content::Paths(paths) = &self.content else {
            return Err(Error::create_value_error("a detector's data must be a path, not an array"));
        };
        Ok(DetectionData::open(paths, self.options.clone())?.with_skip_unreadable(self.skips_unreadable))
    }

    /// Every image without its label, in order, in listings of bounded size. It and the stream use rayon.
    pub fn stream_listings(&self) -> Result<ListingStream> {
        let paths = match &self.content {
            Content::Arrays(arrays) => {
                return Ok(Box::new(std::iter::once(Ok(Self::list_arrays(arrays, &self.get_prediction_options())?))));
            }
            Content::Paths(paths) => paths,
        };
        let mut streams: Vec<ListingStream> = Vec::new();
        let mut paths = paths.iter().peekable();
        while paths.peek().is_some() {
            let files: Vec<_> = std::iter::from_fn(|| paths.next_if(|path| Source::names_one_image(path))).collect();
            if !files.is_empty() {
                streams.push(Box::new(self.list_files(files).into_batches(FILE_BATCH_SIZE).into_iter().map(Ok)));
            } else if let Some(path) = paths.next() {
                // `shape` describes the training arrays, and is an error for image files.
                let open_stream =
                    |shape| Source::stream(path, &Options { shape, ..self.options.clone() }, FILE_BATCH_SIZE);
                streams.push(open_stream(self.options.shape).or_else(|error| open_stream(None).or(Err(error)))?);
            }
        }
        Ok(Box::new(streams.into_iter().flatten()))
    }

    /// The images without a copy, if they are one array of 8-bit levels for a model with the `recorded` ranges.
    pub fn borrow_levels(&self, recorded: &[ValueRange]) -> Option<ImageBatch<'_>> {
        let Content::Arrays(arrays) = &self.content else { return None };
        let [array] = &arrays[..] else { return None };
        array.get_view().borrow_levels(&self.get_prediction_options(), recorded)
    }

    /// A model takes images of any size, so a `shape` that states only a size applies only to flat rows.
    fn get_prediction_options(&self) -> Options {
        let is_flat = matches!(&self.content, Content::Arrays(arrays) if arrays.iter().all(|array| array.buffer.dimensions() == 2));
        let shape =
            self.options.shape.filter(|shape| is_flat || shape.channel_order.is_some() || shape.image_axis.is_some());
        Options { shape, max_value: self.options.max_value, ..Options::default() }
    }

    fn list_arrays(arrays: &[ArrayBuffer], options: &Options) -> Result<Listing> {
        let views: Vec<_> = arrays.iter().map(ArrayBuffer::get_view).collect();
        Ok(Listing::from_arrays(ARRAY_NAME, &views, options)?)
    }

    fn list_files<'a>(&self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Listing {
        let mut listing = Listing::of_files(paths.into_iter().cloned());
        listing.set_max_value(self.options.max_value);
        listing
    }
}

pub fn parse_array_options(shape: &Bound<'_, PyAny>, max_value: &Bound<'_, PyAny>) -> Result<Options> {
    let create_error = |_| ConfigError::invalid_value("max-value", "a number", max_value);
    let max_value: Option<f64> = max_value.extract().map_err(create_error)?;
    NumberRange::Positive.check("max-value", max_value)?;
    let shape: Option<Shape> = parse_keyword("shape", shape)?;
    Ok(Options { shape, max_value, ..Options::default() })
}

/// Parses the text of `value` as the flag would be, with the items of a tuple or list joined as in `28x28`.
fn parse_keyword<T: FromStr<Err: ToString>>(keyword: &str, value: &Bound<'_, PyAny>) -> Result<Option<T>> {
    if value.is_none() {
        return Ok(None);
    }
    let lengths = if value.is_instance_of::<PyString>() { None } else { value.extract::<Vec<usize>>().ok() };
    let text = match lengths {
        Some(lengths) => lengths.iter().map(usize::to_string).collect::<Vec<_>>().join("x"),
        None => value.str()?.to_string(),
    };
    match text.parse() {
        Ok(parsed) => Ok(Some(parsed)),
        Err(cause) => {
            Err(ConfigError::Unparsable { setting: keyword.into(), actual: text, reason: cause.to_string() }.into())
        }
    }
}
