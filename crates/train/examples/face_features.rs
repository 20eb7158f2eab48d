//! Organises the fixed first stage of `--model faces`, from the `gender` set that `docs/faces.md` describes:
//!
//! `cargo run --release --example face_features -- DATA crates/core/weights/face-features.safetensors`

use pyranet_data::{Channels, ImageView, Images, Options, Size, Source};
use pyranet_models::{
    FacesArchitecture, Framing,
    detector::{ImagePyramid, Pose},
};
use pyranet_train::faces::organize_face_features;

const IMAGE_SIZE: Size = Size::new(50, 42);
/// The square from the brows to the chin in each image.
const FACE: Pose = Pose { x: 21.0, y: 28.0, width: 42.0, height: 42.0, roll: 0.0 };
const FACE_COUNT: usize = 1000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, data_path, output_path] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("expected the arguments DATA OUT".into());
    };
    let (data, _) = Source::open(data_path, &Options::default())?.train.load(IMAGE_SIZE, &|| ())?;
    let architecture = FacesArchitecture::default();
    let Framing { scale, rise } = architecture.framing;
    let pose = FACE.apply_offset([0.0, -rise, scale.ln(), scale.ln(), 0.0]);
    let (mut samples, mut pixels) = (vec![0.0; architecture.input.area()], Vec::new());
    for image in data.images.iter().take(FACE_COUNT) {
        let pyramid = ImagePyramid::new(ImageView::grey(image, IMAGE_SIZE)?, Channels::Grey);
        for pose in [pose, pose.mirror()] {
            pyramid.sample(&pose, architecture.input, &mut samples);
            pixels.extend(samples.iter().map(|sample| sample.round() as u8));
        }
    }
    let faces = Images::new(architecture.input, pixels)?;
    Ok(organize_face_features(&faces, architecture)?.save(output_path)?)
}
