//! The Rust side of `experiments/peers/python_overhead.py`. It takes a model and a data set, and answers each line of
//! its input with the seconds of one `classify_all`, and the mean seconds of `classify_image` on 1,000 images.

use std::{error::Error, hint::black_box, time::Instant};

use pyranet_data::{ImageView, Options, Source};
use pyranet_models::Classifier;
use pyranet_train::{load_model_inputs, select_test_listing};

const SINGLE_IMAGE_COUNT: usize = 1000;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [model_path, data_path] = &arguments[..] else { return Err("usage: time_prediction MODEL DATA".into()) };
    rayon::ThreadPoolBuilder::new().use_current_thread().build_global()?;
    let classifier = Classifier::load(model_path)?;
    let listing = select_test_listing(Source::open(data_path, &Options::default())?);
    let images = load_model_inputs(classifier.model(), listing, false, &mut ())?.images;
    for _ in std::io::stdin().lines() {
        let start = Instant::now();
        black_box(classifier.classify_all(&images)?);
        let (batch_seconds, start) = (start.elapsed().as_secs_f64(), Instant::now());
        for pixels in images.iter().cycle().take(SINGLE_IMAGE_COUNT) {
            black_box(classifier.classify_image(ImageView::new(pixels, images.size(), images.channels())?)?);
        }
        println!("{batch_seconds} {}", start.elapsed().as_secs_f64() / SINGLE_IMAGE_COUNT as f64);
    }
    Ok(())
}
