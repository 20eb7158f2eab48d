//! Detectors and face recognition, which take whole photographs. Results are JSON, as the command line prints it.

use std::{path::PathBuf, sync::Arc};

use pyo3::{
    prelude::*,
    types::{PyBytes, PyType},
};
use pyranet_data::{Channels, ImageView, ValueRange};
use pyranet_models::{Classifier, DetectionOptions, Detector, Model, RecognizedFace};
use pyranet_train::{
    TrainingError, Warning,
    detection::{DetectorConfig, evaluate_detector, train_detector},
    faces::{FacesConfig, enrol_faces, evaluate_faces},
    map_whole_images, select_test_listing,
};
use serde_json::{Value, json};

use crate::{
    error::{Error, Result},
    input::ImageInput,
    runtime::{ThreadCount, run_detached, run_job, run_parallel},
    training::parse_settings,
};

/// The photographs that are processed between two checks for Ctrl-C.
const STEP_SIZE: usize = 16;

type ConstructorCall<'py> = (Bound<'py, PyType>, (Bound<'py, PyBytes>,));

/// A JSON array with the source of each of `images`, and the result of `convert` on it.
fn map_photographs(
    py: Python<'_>,
    images: &ImageInput,
    threads: ThreadCount,
    (channels, value_ranges): (Channels, &[ValueRange]),
    convert: impl Fn(ImageView<'_>) -> Result<Value, TrainingError> + Sync,
) -> Result<String> {
    let (mut listings, mut rows) = (run_parallel(py, threads, |_| images.stream_listings())?, Vec::new());
    while let Some(mut listing) = run_parallel(py, threads, |_| Ok(listings.next().transpose()?))? {
        listing.set_channel_mode(channels.into());
        listing.set_model_ranges(value_ranges, false);
        for batch in listing.into_batches(STEP_SIZE) {
            let mapped = run_parallel(py, threads, |observer| {
                Ok(map_whole_images(batch, images.skips_unreadable, observer, |_, image| convert(image.as_view()?))?)
            })?;
            for (index, result) in mapped.results {
                rows.push(json!([images.has_paths().then(|| mapped.reader.get_name(index)), result]));
            }
        }
    }
    Ok(Value::Array(rows).to_string())
}

#[pyclass(frozen, module = "pyranet._native", name = "Detector")]
pub struct NativeDetector {
    pub detector: Arc<Detector>,
}

#[pymethods]
impl NativeDetector {
    /// From the bytes of a model file.
    #[new]
    fn new(py: Python<'_>, bytes: &[u8]) -> Result<Self> {
        let create_error = |cause| Error::create_value_error(format!("the bytes are {cause}"));
        run_detached(py, || Ok(Self { detector: Detector::from_bytes(bytes).map_err(create_error)?.into() }))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Result<ConstructorCall<'py>> {
        Ok((py.get_type::<Self>(), (PyBytes::new(py, &self.detector.to_bytes()?),)))
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> Result<Self> {
        run_detached(py, || Ok(Self { detector: Detector::load(path)?.into() }))
    }

    /// Returns the detector, and its evaluation as JSON.
    #[staticmethod]
    fn train(
        py: Python<'_>,
        data: &ImageInput,
        background: Option<PathBuf>,
        settings: &str,
        threads: ThreadCount,
        progress: &Bound<'_, PyAny>,
    ) -> Result<(Self, String)> {
        let config = DetectorConfig::from_settings(parse_settings(settings)?)?;
        let data = run_parallel(py, threads, |_| match &background {
            Some(path) => Ok(data.open_detection_data()?.with_background(path)?),
            None => data.open_detection_data(),
        })?;
        run_job(py, threads, progress, move |observer| {
            let result = train_detector(data, &config, None, observer)?;
            Ok((Self { detector: result.detector.into() }, json!(result.scores.evaluation).to_string()))
        })
    }

    #[getter]
    fn get_classes(&self) -> Vec<String> {
        self.detector.get_classes().to_vec()
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        run_detached(py, || Ok(self.detector.save(path)?))
    }

    fn detect(
        &self,
        py: Python<'_>,
        images: &ImageInput,
        threshold: f32,
        min_size: Option<f32>,
        threads: ThreadCount,
    ) -> Result<String> {
        let (parts, options) = (self.detector.as_parts(), DetectionOptions { threshold, min_size });
        map_photographs(py, images, threads, (parts.channels, &parts.value_ranges), |image| {
            Ok(json!(self.detector.detect(image, &options)?))
        })
    }

    fn evaluate(
        &self,
        py: Python<'_>,
        data: &ImageInput,
        threads: ThreadCount,
        progress: &Bound<'_, PyAny>,
    ) -> Result<String> {
        let (detector, data) = (self.detector.clone(), run_parallel(py, threads, |_| data.open_detection_data())?);
        run_job(py, threads, progress, move |observer| {
            Ok(json!(evaluate_detector(&detector, &data, observer)?.evaluation).to_string())
        })
    }
}

#[pyclass(frozen, module = "pyranet._native", name = "FaceRecognizer")]
pub struct NativeFaceRecognizer {
    classifier: Arc<Classifier>,
}

#[pymethods]
impl NativeFaceRecognizer {
    /// From the bytes of a model file.
    #[new]
    fn new(py: Python<'_>, bytes: &[u8]) -> Result<Self> {
        let create_error = |cause| Error::create_value_error(format!("the bytes are {cause}"));
        run_parallel(py, ThreadCount::ALL_CORES, |_| Self::from_model(Model::from_bytes(bytes).map_err(create_error)?))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Result<ConstructorCall<'py>> {
        let bytes = run_detached(py, || Ok(self.classifier.model().to_bytes()?))?;
        Ok((py.get_type::<Self>(), (PyBytes::new(py, &bytes),)))
    }

    /// Enrols `data` in a copy of `earlier`, or in a new model.
    #[staticmethod]
    fn enrol(
        py: Python<'_>,
        earlier: Option<&Self>,
        data: Option<&ImageInput>,
        drop: Vec<String>,
        settings: &str,
        threads: ThreadCount,
        progress: &Bound<'_, PyAny>,
    ) -> Result<Self> {
        let config = FacesConfig { drop, ..FacesConfig::from_settings(parse_settings(settings)?)? };
        let model = earlier.map(|earlier| earlier.classifier.model().clone());
        let classes = model.as_ref().map_or(&[][..], Model::get_classes);
        let source = run_parallel(py, threads, |_| data.map(|data| data.open_source(classes)).transpose())?;
        run_job(py, threads, progress, move |observer| {
            source
                .iter()
                .flat_map(|source| &source.notes)
                .for_each(|note| observer.on_warning(&Warning::SourceNote(note.clone())));
            Self::from_model(enrol_faces(source.map(|source| source.train), model, &config, observer)?.model)
        })
    }

    #[getter]
    fn get_classes(&self) -> Vec<String> {
        self.classifier.model().get_classes().to_vec()
    }

    #[getter]
    fn get_threshold(&self) -> Option<f32> {
        self.classifier.model().get_rejection().map(|rejection| rejection.threshold)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        run_detached(py, || Ok(self.classifier.model().save(path)?))
    }

    fn export_onnx(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        let model = self.classifier.model();
        run_detached(py, || Ok(model.get_file_access().write_file(&path, &model.to_onnx()?)?))
    }

    fn classify(&self, py: Python<'_>, images: &ImageInput, cropped: bool, threads: ThreadCount) -> Result<String> {
        let classifier = &self.classifier;
        map_photographs(py, images, threads, self.get_reading(), |image| {
            let found = if cropped { classifier.classify_crop(image) } else { classifier.classify_image(image) }?;
            Ok(json!([found.label, found.confidence, found.face_found, found.outputs]))
        })
    }

    fn detect(
        &self,
        py: Python<'_>,
        images: &ImageInput,
        threshold: f32,
        min_size: Option<f32>,
        threads: ThreadCount,
    ) -> Result<String> {
        let convert_face = |RecognizedFace { detection, prediction }| {
            let mut json = json!(detection);
            json["label"] = json!(prediction.label);
            json["confidence"] = json!(prediction.confidence);
            json
        };
        map_photographs(py, images, threads, self.get_reading(), |image| {
            let faces = self.classifier.recognize_faces(image, &DetectionOptions { threshold, min_size })?;
            Ok(faces.into_iter().map(convert_face).collect())
        })
    }

    fn evaluate(
        &self,
        py: Python<'_>,
        data: &ImageInput,
        cropped: bool,
        threads: ThreadCount,
        progress: &Bound<'_, PyAny>,
    ) -> Result<String> {
        let source = run_parallel(py, threads, |_| data.open_source(self.classifier.model().get_classes()))?;
        let config = FacesConfig { cropped, skip_unreadable: data.skips_unreadable, ..FacesConfig::default() };
        let classifier = self.classifier.clone();
        run_job(py, threads, progress, move |observer| {
            Ok(json!(evaluate_faces(&classifier, select_test_listing(source), &config, observer)?).to_string())
        })
    }
}

impl NativeFaceRecognizer {
    /// Uses rayon.
    pub fn from_model(model: Model) -> Result<Self> {
        Ok(Self { classifier: Classifier::new(model)?.into() })
    }

    fn get_reading(&self) -> (Channels, &[ValueRange]) {
        (Channels::Grey, self.classifier.model().get_value_ranges())
    }
}
