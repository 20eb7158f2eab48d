//! A trained classifier.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use pyo3::{
    prelude::*,
    types::{PyByteArray, PyBytes, PyList, PyType},
};
use pyranet_data::{Dataset, ImageBatch, ImageView, Options};
use pyranet_models::{Architecture, Classifier, Engine, Model, Prediction, write_atomically};
use pyranet_train::{
    ScoredDataset, TrainingError, TrainingObserver, Warning, check_batch, check_classes, classify_batch,
    compute_class_probabilities, create_classifier, fine_tuning::drop_classes, load_model_inputs, require_labels,
    select_test_listing,
};

use crate::{
    error::{Error, Result, emit_warning},
    input::{ARRAY_NAME, ArrayBuffer, ImageInput, ListingStream, parse_array_options},
    runtime::{ThreadCount, run_detached, run_job, run_parallel},
};

/// Steps grow from this many images until one takes [`TARGET_STEP_DURATION`], so that Ctrl-C is prompt for any network.
const MIN_STEP_SIZE: usize = 256;
const MAX_STEP_SIZE: usize = 1 << 16;
const TARGET_STEP_DURATION: Duration = Duration::from_millis(100);

/// The fields of Python's `Prediction`.
type PredictionFields<'py> = (Option<Bound<'py, PyAny>>, f32, bool, Vec<f32>, Option<String>);

/// Classes are given by their index in the model. Arrays are returned as their bytes.
#[pyclass(frozen, module = "pyranet._native", name = "Classifier")]
pub struct NativeClassifier {
    classifier: Arc<Classifier>,
}

#[pymethods]
impl NativeClassifier {
    /// From the bytes of a model file.
    #[new]
    fn new(py: Python<'_>, bytes: &[u8]) -> Result<Self> {
        let create_error = |cause| Error::create_value_error(format!("the bytes are {cause}"));
        run_detached(py, || Self::from_model(Model::from_bytes(bytes).map_err(create_error)?))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Result<(Bound<'py, PyType>, (Bound<'py, PyBytes>,))> {
        let bytes = run_detached(py, || Ok(self.get_model().to_bytes()?))?;
        Ok((py.get_type::<Self>(), (PyBytes::new(py, &bytes),)))
    }

    #[getter]
    fn get_classes(&self) -> Vec<String> {
        self.get_model().get_classes().to_vec()
    }

    #[getter]
    fn get_family(&self) -> &'static str {
        if matches!(self.get_model().get_architecture(), Architecture::Neocognitron(_)) {
            "neocognitron"
        } else {
            "pyranet"
        }
    }

    #[getter]
    fn get_input_shape(&self) -> (usize, usize, usize) {
        let architecture = self.get_model().get_architecture();
        (architecture.input().height, architecture.input().width, architecture.get_channels().count())
    }

    #[getter]
    fn get_source_size(&self) -> Option<(usize, usize)> {
        self.get_model().get_source_size().map(|size| (size.height, size.width))
    }

    #[getter]
    fn get_rejection_threshold(&self) -> Option<f32> {
        self.get_model().get_rejection().map(|rejection| rejection.threshold)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        run_detached(py, || Ok(self.get_model().save(path)?))
    }

    fn export_onnx(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        run_detached(py, || Ok(write_atomically(&path, &self.get_model().to_onnx()?)?))
    }

    /// A copy without the classes `names`.
    fn drop_classes(&self, py: Python<'_>, names: Vec<String>, threads: ThreadCount) -> Result<Self> {
        run_parallel(py, threads, |_| {
            let mut model = self.get_model().clone();
            drop_classes(&mut model, &names)?;
            Self::from_model(model)
        })
    }

    /// Each image's class as `intp`; the number of classes if a calibrated threshold rejects it.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        images: &ImageInput,
        threads: ThreadCount,
    ) -> Result<Bound<'py, PyByteArray>> {
        let mut bytes = Vec::new();
        self.visit_predictions(py, images, threads, |_, prediction| {
            bytes.extend(self.get_class_index(&prediction).to_ne_bytes());
        })?;
        Ok(PyByteArray::new(py, &bytes))
    }

    /// `[images, classes]` as `float32`.
    fn predict_probabilities<'py>(
        &self,
        py: Python<'py>,
        images: &ImageInput,
        threads: ThreadCount,
    ) -> Result<Bound<'py, PyByteArray>> {
        let mut bytes = Vec::new();
        self.visit_predictions(py, images, threads, |_, prediction| {
            let probabilities = compute_class_probabilities(self.get_model(), &prediction.outputs);
            bytes.extend(probabilities.into_iter().flat_map(f32::to_ne_bytes));
        })?;
        Ok(PyByteArray::new(py, &bytes))
    }

    /// `labels` has Python's label for each class.
    fn classify<'py>(
        &self,
        images: &ImageInput,
        labels: &Bound<'py, PyList>,
        threads: ThreadCount,
    ) -> Result<Vec<PredictionFields<'py>>> {
        let mut rows = Vec::new();
        self.visit_predictions(labels.py(), images, threads, |format_source, prediction| {
            rows.push((prediction, format_source()))
        })?;
        rows.into_iter().map(|(prediction, source)| convert_prediction(prediction, labels, source)).collect()
    }

    /// As `predict`, with less latency; `None` unless `array` is a batch of one image of 8-bit levels.
    fn predict_single(
        &self,
        array: &Bound<'_, PyAny>,
        shape: &Bound<'_, PyAny>,
        max_value: &Bound<'_, PyAny>,
    ) -> Result<Option<usize>> {
        let prediction = self.classify_array(array, true, &parse_array_options(shape, max_value)?)?;
        Ok(prediction.map(|prediction| self.get_class_index(&prediction)))
    }

    /// As `classify`, with less latency; `None` unless `array` is one image of 8-bit levels.
    fn classify_single<'py>(
        &self,
        array: &Bound<'_, PyAny>,
        labels: &Bound<'py, PyList>,
        shape: &Bound<'_, PyAny>,
        max_value: &Bound<'_, PyAny>,
    ) -> Result<Option<PredictionFields<'py>>> {
        let prediction = self.classify_array(array, false, &parse_array_options(shape, max_value)?)?;
        prediction.map(|prediction| convert_prediction(prediction, labels, None)).transpose()
    }

    /// The accuracy that `pyranet eval` reports.
    fn evaluate(
        &self,
        py: Python<'_>,
        data: &ImageInput,
        threads: ThreadCount,
        progress: &Bound<'_, PyAny>,
    ) -> Result<f64> {
        let source = run_parallel(py, threads, |_| data.open_source(self.get_model().get_classes()))?;
        let (classifier, skips_unreadable) = (self.classifier.clone(), data.skips_unreadable);
        run_job(py, threads, progress, move |observer| {
            source.notes.iter().for_each(|note| observer.on_warning(&Warning::SourceNote(note.clone())));
            let (model, listing) = (classifier.model(), select_test_listing(source));
            require_labels(&listing)?;
            let name = listing.name().display().to_string();
            check_classes(listing.classes(), model.get_classes(), &name, model.get_rejection().is_some())?;
            let data = load_model_inputs(model, listing, skips_unreadable, observer)?;
            Ok(ScoredDataset::new(&classifier, data)?.evaluation.accuracy)
        })
    }
}

impl NativeClassifier {
    pub fn from_model(model: Model) -> Result<Self> {
        Ok(Self { classifier: create_classifier(model, &Engine::Fused, 1)?.into() })
    }

    pub fn get_model(&self) -> &Model {
        self.classifier.model()
    }

    fn get_class_index(&self, prediction: &Prediction<'_>) -> usize {
        let model = self.get_model();
        let is_rejected = prediction.label.is_none() && model.get_rejection().is_some();
        if is_rejected { model.get_classes().len() } else { prediction.nearest }
    }

    fn classify_array(
        &self,
        array: &Bound<'_, PyAny>,
        has_image_axis: bool,
        options: &Options,
    ) -> Result<Option<Prediction<'_>>> {
        let Ok(buffer) = ArrayBuffer::new(array) else { return Ok(None) };
        let Some(image) = buffer.borrow_image(has_image_axis, options, self.get_model()) else { return Ok(None) };
        run_detached(array.py(), || Ok(Some(self.classifier.classify_image(image)?)))
    }

    /// Calls `visit` for each image, in order, with a function that gives its source and with its prediction.
    fn visit_predictions<'a>(
        &'a self,
        py: Python<'_>,
        images: &ImageInput,
        threads: ThreadCount,
        mut visit: impl FnMut(&dyn Fn() -> Option<String>, Prediction<'a>) + Send,
    ) -> Result<()> {
        let model = self.get_model();
        if let Some(batch) = images.borrow_levels(model.get_value_ranges()) {
            if let Some(warning) = check_batch(model, batch, ARRAY_NAME) {
                emit_warning(py, &warning)?;
            }
            return self.visit_batch(py, batch, threads, |prediction| visit(&|| None, prediction));
        }
        let mut listings = run_parallel(py, threads, |_| images.stream_listings())?;
        while let Some(data) = run_parallel(py, threads, |observer| {
            load_next_batch(model, &mut listings, images.skips_unreadable, observer)
        })? {
            let mut index = 0;
            self.visit_batch(py, (&data.images).into(), threads, |prediction| {
                visit(&|| images.has_paths().then(|| data.origins.name(index)), prediction);
                index += 1;
            })?;
        }
        Ok(())
    }

    fn visit_batch<'a>(
        &'a self,
        py: Python<'_>,
        mut batch: ImageBatch<'_>,
        threads: ThreadCount,
        mut visit: impl FnMut(Prediction<'a>) + Send,
    ) -> Result<()> {
        if batch.count_images() == 1 {
            let image = ImageView::new(batch.get_pixels(), batch.get_size(), batch.get_channels())?;
            visit(run_detached(py, || Ok(self.classifier.classify_image(image)?))?);
            return Ok(());
        }
        let mut step_size = MIN_STEP_SIZE;
        while batch.count_images() > 0 {
            let ((step, rest), start) = (batch.split_at(step_size), Instant::now());
            run_parallel(py, threads, |_| {
                classify_batch(&self.classifier, step)?.into_iter().for_each(&mut visit);
                Ok(())
            })?;
            let growth = TARGET_STEP_DURATION.div_duration_f64(start.elapsed()) as usize;
            step_size = step_size.saturating_mul(growth.max(1)).min(MAX_STEP_SIZE);
            batch = rest;
        }
        Ok(())
    }
}

fn convert_prediction<'py>(
    prediction: Prediction<'_>,
    labels: &Bound<'py, PyList>,
    source: Option<String>,
) -> Result<PredictionFields<'py>> {
    let label = prediction.label.map(|_| labels.get_item(prediction.nearest)).transpose()?;
    Ok((label, prediction.confidence, prediction.out_of_distribution, prediction.outputs, source))
}

/// The readable images of the next listing that has any.
fn load_next_batch(
    model: &Model,
    listings: &mut ListingStream,
    skips_unreadable: bool,
    observer: &mut dyn TrainingObserver,
) -> Result<Option<Dataset>> {
    for listing in listings {
        match load_model_inputs(model, listing?, skips_unreadable, observer) {
            Err(TrainingError::UnreadableImages { reasons, .. }) if skips_unreadable => {
                observer.on_warning(&Warning::ImagesSkipped(reasons));
            }
            loaded => return Ok(Some(loaded?)),
        }
    }
    Ok(None)
}
