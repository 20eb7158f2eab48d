//! Seeded properties: every layout of a data set loads the same, and no manifest causes a panic.

use itertools::Itertools;
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select, subsequence},
    test_runner::{Config, RngSeed, TestRunner},
};
use pyranet_data::{Options, Size, Source};

use crate::support::*;

const CLASS_NAMES: [&str; 8] = ["ash", "train", "test_tube", "latest", "7", "é", "no mask", "x"];
const SPLIT_NAMES: [[&str; 3]; 4] = [
    ["train", "val", "test"],
    ["Training", "Validation", "Testing"],
    ["training_set", "dev_set", "test_set"],
    ["trainImages", "validImages", "evalImages"],
];

fn create_runner(cases: u32) -> TestRunner {
    TestRunner::new(Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Image {
    split: usize,
    class: String,
    pixels: Vec<u8>,
}

#[derive(Debug, Clone, Copy)]
enum Layout {
    SplitDirectories,
    UnzippedTwice,
    SplitsInsideClasses,
    FileNames,
    ManifestInEachSplit,
    OneHotInEachSplit,
    IdsBesideDirectories,
    SplitColumn,
    PixelTables,
    ArrayShards,
}

impl Layout {
    const ALL: [Self; 10] = [
        Self::SplitDirectories,
        Self::UnzippedTwice,
        Self::SplitsInsideClasses,
        Self::FileNames,
        Self::ManifestInEachSplit,
        Self::OneHotInEachSplit,
        Self::IdsBesideDirectories,
        Self::SplitColumn,
        Self::PixelTables,
        Self::ArrayShards,
    ];

    fn get_image_path(self, split: &str, class: &str, index: usize) -> Option<String> {
        Some(match self {
            Self::SplitDirectories => format!("{split}/{class}/{index}.pgm"),
            Self::UnzippedTwice => format!("archive/{split}/{split}/{class}/{index}.pgm"),
            Self::SplitsInsideClasses => format!("{class}/{split}/{index}.pgm"),
            Self::FileNames => format!("{split}/{class}.{index}.pgm"),
            Self::ManifestInEachSplit | Self::OneHotInEachSplit | Self::IdsBesideDirectories => {
                format!("{split}/{index}.pgm")
            }
            Self::SplitColumn => format!("images/{split}-{index}.pgm"),
            Self::PixelTables | Self::ArrayShards => return None,
        })
    }

    /// The manifest of `split`, its header, and the row of `image`.
    fn get_manifest_row(self, split: &str, classes: &[&str], image: &Image, index: usize) -> Option<[String; 3]> {
        let class = &image.class;
        Some(match self {
            Self::ManifestInEachSplit => {
                [format!("{split}/metadata.csv"), "file_name,label".into(), format!("{index}.pgm,{class}")]
            }
            Self::OneHotInEachSplit => [
                format!("{split}/_classes.csv"),
                format!("filename, {}", classes.join(", ")),
                format!("{index}.pgm, {}", classes.iter().map(|name| u8::from(name == class)).join(", ")),
            ],
            Self::IdsBesideDirectories => [format!("{split}.csv"), "id;category".into(), format!("{index};{class}")],
            Self::SplitColumn => {
                ["all.tsv".into(), "subset\timage\tclass_name".into(), format!("{split}\t{split}-{index}.pgm\t{class}")]
            }
            Self::PixelTables => [
                format!("digits_{split}.csv"),
                "label,pixel0,pixel1,pixel2,pixel3".into(),
                format!("{class},{}", image.pixels.iter().join(",")),
            ],
            _ => return None,
        })
    }

    fn write(self, directory: &TestDirectory, split_names: [&str; 3], classes: &[&str], images: &[Image]) {
        let mut manifests = std::collections::BTreeMap::new();
        for split_images in images.chunk_by(|a, b| a.split == b.split) {
            let split = split_names[split_images[0].split];
            for (index, image) in split_images.iter().enumerate() {
                if let Some(path) = self.get_image_path(split, &image.class, index) {
                    directory.write(&path, [b"P5 2 2 255\n", &image.pixels[..]].concat());
                }
                if let Some([path, header, row]) = self.get_manifest_row(split, classes, image, index) {
                    manifests.entry(path).or_insert_with(|| vec![header]).push(row);
                }
            }
            for (index, shard) in split_images.chunks(3).enumerate().filter(|_| matches!(self, Self::ArrayShards)) {
                let image_count = shard.len() as u64;
                let pixels =
                    encode_npy("|u1", &[image_count, 2, 2], shard.iter().flat_map(|image| image.pixels.clone()));
                let names = shard.iter().flat_map(|image| image.class.bytes().pad_using(16, |_| 0));
                let labels = encode_npy("|S16", &[image_count], names);
                directory
                    .write(&format!("{split}-{index:05}.npz"), encode_npz(&[("images", pixels), ("labels", labels)]));
            }
        }
        for (path, lines) in manifests {
            directory.write(&path, lines.join("\r\n"));
        }
    }
}

fn load_images(source: Source) -> Vec<Image> {
    let mut images = Vec::new();
    for (split, listing) in [Some(source.train), source.validation, source.test].into_iter().enumerate() {
        let Some(data) = listing.map(load_listing) else { continue };
        let pairs = get_class_names(&data).into_iter().zip(data.images.iter());
        images.extend(pairs.map(|(class, pixels)| Image { split, class: class.into(), pixels: pixels.into() }));
    }
    images.into_iter().sorted().collect()
}

#[test]
fn a_data_set_loads_the_same_in_every_layout() {
    let extra_images = vec((0..3_usize, any::<Index>(), vec(32..=255_u8, 4)), 0..8);
    let data_set = (subsequence(&CLASS_NAMES[..], 2..5), select(&SPLIT_NAMES[..]), extra_images);
    let outcome = create_runner(24).run(&data_set, |(classes, split_names, extra_images)| {
        // Every class is in the training and the test split.
        let required =
            [0, 2].into_iter().cartesian_product(&classes).map(|(split, &class)| (split, class, vec![99; 4]));
        let extra = extra_images.into_iter().map(|(split, class, pixels)| (split, *class.get(&classes), pixels));
        let images = required.chain(extra).map(|(split, class, pixels)| Image { split, class: class.into(), pixels });
        let images = images.sorted().collect_vec();
        for layout in Layout::ALL {
            let directory = TestDirectory::new();
            layout.write(&directory, split_names, &classes, &images);
            let label_pattern = matches!(layout, Layout::FileNames).then(|| r"^(.+?)\.".into());
            let source = Source::open(directory.get_path(""), &Options { label_pattern, ..Options::default() });
            prop_assert_eq!(source.map(load_images), Ok(images.clone()), "{:?}", layout);
        }
        Ok(())
    });
    assert!(outcome.is_ok(), "{outcome:?}");
}

#[test]
fn no_mutation_of_a_manifest_causes_a_panic() {
    let manifests = [
        "id,label,subset,group\na,1.0,train,p\nb,-1,test,q\n",
        "width,height,x1,y1,x2,y2,class,path\n16,24,1,2,9,12,é,in/a.png\n16,24,0,0,16,24,b,/old/in/b.png\n",
        "filename,p,q,is_valid\na.png,1,0,True\nb.png,0,1,False\n",
        "emotion,pixels,Usage\n0,1 2 3 4,Training\n1,5 6 7 8,PublicTest\n",
        "0,1,2,3,4,5,6,7,8,9,1,2,3,4,5,6,7\n1,1,2,3,4,5,6,7,8,9,1,2,3,4,5,6,7\n",
        "image,choice\n/data/upload/1/0a-a.png,x\n/data/local-files/?d=in%2Fb.png,y\n",
    ];
    let tokens = [
        "",
        ",",
        ";",
        "\"",
        "\n",
        "/",
        ".",
        "é",
        "%ff",
        "-",
        "NaN",
        "inf",
        "1e38",
        "999999999",
        "label",
        "x",
        "..",
        "\0",
    ];
    let directory = TestDirectory::new();
    for name in ["in/a.png", "in/b.png"] {
        directory.write(name, encode_image(&create_ramp(), image::ImageFormat::Png));
    }
    let edits = vec((any::<Index>(), 0..6_usize, select(tokens.to_vec())), 1..4);
    let outcome = create_runner(1000).run(&(select(manifests.to_vec()), edits), |(manifest, edits)| {
        let mut characters = manifest.chars().collect_vec();
        for (index, removed_count, token) in edits {
            let start = index.index(characters.len());
            characters.splice(start..(start + removed_count).min(characters.len()), token.chars());
        }
        directory.write("m.csv", String::from_iter(characters));
        for listing in ["", "m.csv"].into_iter().flat_map(|name| directory.open(name)).flat_map(Source::into_parts) {
            if let Ok((data, _)) = listing.load(Size::new(4, 4), &|| ()) {
                prop_assert!([0, data.images.len()].contains(&data.labels.len()));
                prop_assert!(data.labels.iter().all(|&label| label < data.classes.len()));
            }
        }
        Ok(())
    });
    assert!(outcome.is_ok(), "{outcome:?}");
}
