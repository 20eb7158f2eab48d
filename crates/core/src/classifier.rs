//! Classifies images with a trained model.

use std::{fmt, path::Path};

use pyranet_kernels::{
    OutputEncoding, ShapeError, Size, ensure_shape,
    image::{ImageView, Images},
};

use crate::{
    detector::{Detection, DetectionOptions},
    distribution::{DistributionRegion, create_descriptor, find_outside_distance},
    error::Error,
    faces::{find_all_faces, find_main_face},
    model::Model,
    predictor::Predictor,
};

/// Bounds the memory of a batch with many classes.
const MAX_BATCH_OUTPUT_COUNT: usize = 1 << 22;

/// One face of a photograph.
#[derive(Debug, Clone, PartialEq)]
pub struct RecognizedFace<'a> {
    /// Where it is.
    pub detection: Detection<'static>,
    /// Whose it is.
    pub prediction: Prediction<'a>,
}

/// A model that is ready to classify. Share it between threads by reference.
pub struct Classifier {
    model: Model,
    predictor: Box<dyn Predictor>,
}

/// The result for one image.
#[derive(Debug, Clone, PartialEq)]
pub struct Prediction<'a> {
    /// The name of the class, or `None` if the image is rejected.
    pub label: Option<&'a str>,
    /// The index of the most likely class, whether or not the image is rejected.
    pub nearest: usize,
    /// From 0 to 1. For a PyraNet, the class's softmax probability at the model's temperature if it was trained on
    /// cross-entropy, and otherwise its output mapped from −1..1. For a Neocognitron, its largest cosine; for faces,
    /// [`compute_identity_confidence`](crate::compute_identity_confidence). It is below
    /// 0.5 for an image that is out of distribution.
    pub confidence: f32,
    /// Whether the image is unlike the training images. Only a PyraNet with input planes can tell; it is false for others.
    pub out_of_distribution: bool,
    /// For a model that recognises faces, whether the image has one; `None` for any other model.
    pub face_found: Option<bool>,
    /// PyraNet's last layer before any softmax, or each class's largest cosine.
    pub outputs: Vec<f32>,
}

/// An output for each class, from one image's `outputs`. A single output is the second class's, and its negative the first's.
pub fn expand_outputs(outputs: &[f32]) -> Vec<f32> {
    if OutputEncoding::new(outputs.len()).is_single_output() { vec![-outputs[0], outputs[0]] } else { outputs.to_vec() }
}

impl Classifier {
    /// Reads a model file, and prepares it as [`Self::new`] does.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self::new(Model::load(path)?)?)
    }

    /// Prepares `model` to run on the CPU kernels.
    pub fn new(model: Model) -> Result<Self, ShapeError> {
        let family = model.get_architecture().get_family();
        let predictor = family.create_predictor(model.get_parameters(), model.get_normalization())?;
        Ok(Self::with_predictor(model, predictor))
    }

    /// A classifier on another engine. `predictor` must compute the outputs of `model`.
    pub fn with_predictor(model: Model, predictor: Box<dyn Predictor>) -> Self {
        Self { model, predictor }
    }

    /// The model.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Classifies one row-major grey image of any `size`, on the calling thread. It is resized and
    /// normalised as the training images were.
    pub fn classify(&self, pixels: &[u8], size: Size) -> Result<Prediction<'_>, Error> {
        self.classify_image(ImageView::grey(pixels, size)?)
    }

    /// As [`Self::classify`], for an image in grey or in colour. A model of faces that was not enrolled from crops
    /// names the largest face in it.
    pub fn classify_image(&self, image: ImageView<'_>) -> Result<Prediction<'_>, Error> {
        let Some(faces) = self.model.get_architecture().as_faces().filter(|faces| !faces.is_cropped) else {
            return self.classify_crop(image);
        };
        Ok(match find_main_face(image, faces)? {
            Some(face) => self.create_prediction(self.predictor.predict_image(face.pixels.into())),
            None => {
                Prediction { label: None, face_found: Some(false), ..self.create_prediction(vec![0.0; faces.classes]) }
            }
        })
    }

    /// Finds and names each face in `image`, most clearly a face first. Fails unless the model recognises faces.
    pub fn recognize_faces(
        &self,
        image: ImageView<'_>,
        options: &DetectionOptions,
    ) -> Result<Vec<RecognizedFace<'_>>, Error> {
        let faces = self.model.get_architecture().as_faces();
        let faces = faces.ok_or_else(|| ShapeError("the model does not recognise faces".into()))?;
        let recognize = |(detection, pixels): (_, Vec<u8>)| {
            let prediction = self.create_prediction(self.predictor.predict_image(pixels.into()));
            RecognizedFace { detection, prediction }
        };
        Ok(find_all_faces(image, faces, options)?.into_iter().map(recognize).collect())
    }

    /// As [`Self::classify_image`], but it never searches the image for a face.
    pub fn classify_crop(&self, image: ImageView<'_>) -> Result<Prediction<'_>, Error> {
        let architecture = self.model.get_architecture();
        let pixels = image.convert(architecture.input(), architecture.get_channels())?;
        Ok(self.create_prediction(self.predictor.predict_image(pixels)))
    }

    /// Classifies images that already have the model's input size, on all cores.
    pub fn classify_all(&self, images: &Images) -> Result<Vec<Prediction<'_>>, Error> {
        self.map_rows(images, |row| self.create_prediction(row.to_vec())).map_err(Error::from)
    }

    /// As [`Self::classify_all`], for borrowed `pixels`: whole images with the model's input size and channels.
    pub fn classify_pixels(&self, pixels: &[u8]) -> Result<Vec<Prediction<'_>>, Error> {
        let architecture = self.model.get_architecture();
        let (length, image_length) = (pixels.len(), architecture.input().area() * architecture.get_channels().count());
        if !length.is_multiple_of(image_length) {
            return Err(ShapeError(format!("{length} bytes are not whole images of {image_length} bytes")).into());
        }
        let mut predictions = Vec::with_capacity(length / image_length);
        self.visit_pixel_rows(pixels, image_length, |row| predictions.push(self.create_prediction(row.to_vec())));
        Ok(predictions)
    }

    /// As [`Self::classify_all`], but returns only the outputs, as `[images, outputs]`.
    pub fn outputs(&self, images: &Images) -> Result<Vec<f32>, ShapeError> {
        let output_count = self.model.get_architecture().outputs();
        let mut outputs = Vec::with_capacity(images.len() * output_count);
        self.visit_rows(images, |row| outputs.extend_from_slice(&row[..output_count]))?;
        Ok(outputs)
    }

    /// What a [`DistributionRegion`] measures of each image; empty for a network without input planes.
    pub fn compute_descriptors(&self, images: &Images) -> Result<Vec<Vec<f32>>, ShapeError> {
        self.map_rows(images, |row| self.extract_descriptor(row))
    }

    /// Each image's distance from the nearest region of the model's distribution, which is above 1 if it is out of
    /// distribution; `None` for a model that has no distribution.
    pub fn compute_distances(&self, images: &Images) -> Result<Vec<Option<f32>>, ShapeError> {
        self.map_rows(images, |row| {
            let descriptor = self.extract_descriptor(row);
            self.model.get_distribution().iter().map(|region| region.compute_distance(&descriptor)).reduce(f32::min)
        })
    }

    fn map_rows<R>(&self, images: &Images, convert: impl Fn(&[f32]) -> R) -> Result<Vec<R>, ShapeError> {
        let mut results = Vec::with_capacity(images.len());
        self.visit_rows(images, |row| results.push(convert(row)))?;
        Ok(results)
    }

    /// Passes each image's outputs, followed by its summary if it has one, to `visit`.
    fn visit_rows(&self, images: &Images, visit: impl FnMut(&[f32])) -> Result<(), ShapeError> {
        let architecture = self.model.get_architecture();
        let (input_size, size) = (architecture.input(), images.size());
        ensure_shape!(size == input_size, "the images are {size}, but the model takes {input_size}");
        let images = images.to_channels(architecture.get_channels());
        self.visit_pixel_rows(images.pixels(), images.count_image_bytes(), visit);
        Ok(())
    }

    fn visit_pixel_rows(&self, pixels: &[u8], image_length: usize, mut visit: impl FnMut(&[f32])) {
        let output_count = self.model.get_architecture().outputs();
        for pixels in pixels.chunks((MAX_BATCH_OUTPUT_COUNT / output_count).max(1) * image_length) {
            let rows = self.predictor.predict_batch(pixels);
            rows.chunks_exact(rows.len() / (pixels.len() / image_length)).for_each(&mut visit);
        }
    }

    fn extract_descriptor(&self, row: &[f32]) -> Vec<f32> {
        let architecture = self.model.get_architecture();
        let summary = &row[architecture.outputs()..];
        architecture.get_input_planes().map(|planes| create_descriptor(planes, summary)).unwrap_or_default()
    }

    fn create_prediction(&self, mut outputs: Vec<f32>) -> Prediction<'_> {
        let outside_distance = find_outside_distance(self.model.get_distribution(), &self.extract_descriptor(&outputs));
        outputs.truncate(self.model.get_architecture().outputs());
        let family = self.model.get_architecture().get_family();
        let (nearest, max_output) = family.find_strongest_class(&outputs);
        let mut confidence =
            family.compute_confidence(&outputs, max_output, self.model.get_loss(), self.model.get_temperature());
        if let Some(distance) = outside_distance {
            confidence = confidence.min(1.0) * DistributionRegion::OUTSIDE_CONFIDENCE_FACTOR / distance;
        }
        let is_accepted = family.get_firing_threshold().is_none_or(|threshold| f64::from(max_output) > threshold)
            && self.model.get_rejection().is_none_or(|rejection| confidence >= rejection.threshold);
        Prediction {
            label: self.model.get_classes().get(nearest).filter(|_| is_accepted).map(String::as_str),
            nearest,
            confidence: confidence.clamp(0.0, 1.0),
            face_found: self.model.get_architecture().as_faces().map(|_| true),
            out_of_distribution: outside_distance.is_some(),
            outputs,
        }
    }
}

impl fmt::Debug for Classifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Classifier")
            .field("architecture", self.model.get_architecture())
            .field("classes", &self.model.get_classes())
            .finish_non_exhaustive()
    }
}
