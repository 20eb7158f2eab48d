//! The kernels that recognise faces against the S- and C-layer modules.

use pyranet_models::{Classifier, Engine, FacesArchitecture, GradientMode, Images, Size};
use pyranet_train::faces::{FacesConfig, enrol_faces, organize_face_features};

use crate::support::*;

#[test]
fn the_kernels_give_the_scores_of_the_modules() {
    let source = pyranet_data::Source::open("sample:digits", &pyranet_data::Options::default()).unwrap();
    let mut listing = source.train;
    // More photographs than one vector has lanes.
    listing.remove(&(19..listing.len()).collect::<Vec<_>>());
    for (patch_radius, shift_radius) in [(2.0, 1.5), (1.5, 2.3)] {
        let input = Size::new(24, 36);
        let architecture =
            FacesArchitecture { input, planes: 18, threshold: 0.8, patch_radius, shift_radius, ..Default::default() };
        let images: Images =
            source.test.clone().unwrap().load(input, &|| ()).unwrap().0.images.select(&[0, 1, 2, 3, 4, 5]);
        let features = organize_face_features(&images, architecture).unwrap();
        let config = FacesConfig { cropped: true, ..FacesConfig::default() };
        let model = enrol_faces(Some(listing.clone()), Some(features), &config, &mut ()).unwrap().model;
        let actual = Classifier::new(model.clone()).unwrap().outputs(&images).unwrap();
        assert!(actual.iter().any(|&score| score > 0.3));
        for mode in [GradientMode::Autodiff, GradientMode::Manual] {
            let classifier = Engine::Burn { device: cpu(), mode }.create_classifier(model.clone()).unwrap();
            assert_close(
                &actual,
                &classifier.outputs(&images).unwrap(),
                1e-3,
                format!("{mode}, radius {patch_radius}"),
            );
        }
    }
}
