//! Enrolling people in a model that recognises faces, and scoring it. `docs/faces.md` describes the method.
//!
//! ```no_run
//! use pyranet_data::{Options, Source};
//! use pyranet_train::faces::{FacesConfig, enrol_faces};
//!
//! let source = Source::open("people", &Options::default())?;
//! let enrolment = enrol_faces(Some(source.train), None, &FacesConfig::default(), &mut ())?;
//! enrolment.model.save("people.safetensors")?;
//! # Ok::<(), pyranet_train::TrainingError>(())
//! ```

mod config;
mod enrolment;
mod evaluation;
mod organisation;
mod threshold;

pub use config::FacesConfig;
pub use enrolment::{Enrolment, enrol_faces};
pub use evaluation::{FaceEvaluation, IdentificationPoint, evaluate_faces};
pub use organisation::organize_face_features;
