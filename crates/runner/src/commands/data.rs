//! `data inspect` and `data fetch`.

use std::{
    collections::HashSet,
    io::{self, ErrorKind},
    path::Path,
};

use anyhow::{Context, Result};
use pyranet_data::{
    ChannelMode, Dataset,
    fetch::{DOWNLOADS, Download, create_staging_directory},
};
use pyranet_models::InputPlanes;
use pyranet_train::{check_copy, check_resizing, decode_listing, find_median_size, open_source};
use serde_json::{Value, json};

use crate::{
    cli::{DataFetch, DataInspect, Global},
    console,
    interrupt::Cleanup,
    observer::ConsoleObserver,
    plot::Plot,
    sheet::{Band, Sheet},
    summary::format_label_source,
    table::Table,
};

struct Findings {
    name: String,
    split_name: &'static str,
    label_source: Option<String>,
    data: Dataset,
    unreadable: Vec<pyranet_data::Error>,
    /// Pairs of names, and whether their labels differ.
    duplicates: Vec<(String, String, bool)>,
}

pub fn inspect(command: &DataInspect, global: &Global) -> Result<()> {
    let source = open_source(&command.data, &command.reading.to_reader_options(), &mut ConsoleObserver)?;
    let plot = Plot::claim_if(command.plot.as_ref(), command.force, &source.list_files().collect::<Vec<_>>())?;
    let size = command.size.map_or_else(|| find_median_size(&source.train).map(InputPlanes::choose_image_size), Ok)?;
    let mut parts: Vec<Findings> = Vec::new();
    let explanations = source.explanations.clone();
    let split_names: Vec<_> = source.iter_splits().map(|(name, _)| name).collect();
    for (mut listing, split_name) in source.into_parts().zip(split_names) {
        listing.set_channel_mode(ChannelMode::Auto);
        let label_source = listing.get_label_source().map(str::to_owned);
        let name = listing.name().display().to_string();
        let (data, unreadable) = decode_listing(listing, size, &mut ConsoleObserver)?;
        let class = |data: &Dataset, index: usize| data.labels.get(index).map(|&label| data.classes[label].clone());
        let mut duplicates = Vec::new();
        for other in parts.iter().map(|part| &part.data).chain([&data]) {
            let pairs = data.duplicates_in(other).into_iter();
            duplicates.extend(
                pairs.map(|(a, b)| (data.origins.name(a), other.origins.name(b), class(&data, a) != class(other, b))),
            );
        }
        parts.push(Findings { name, split_name, label_source, data, unreadable, duplicates });
    }
    check_resizing(&parts[0].data, &mut ConsoleObserver);
    if let Some(plot) = plot {
        plot.write(&contact_sheet(&parts[0].data)?)?;
    }
    if global.json {
        return parts.iter().try_for_each(|part| console::print_json(&part.to_json(&explanations)));
    }
    if !explanations.is_empty() {
        console::print("Layout:")?;
        explanations.iter().try_for_each(|explanation| console::print(format!("  {explanation}")))?;
        console::print("")?;
    }
    Ok(parts.iter().try_for_each(Findings::print)?)
}

impl Findings {
    fn groups(&self) -> usize {
        self.data.groups.iter().collect::<HashSet<_>>().len()
    }

    /// The smallest, the median and the largest.
    fn sizes(&self) -> [Option<pyranet_data::Size>; 3] {
        let sizes = || self.data.sizes.iter().copied();
        [sizes().min_by_key(|size| size.area()), self.data.median_size(), sizes().max_by_key(|size| size.area())]
    }

    fn to_json(&self, explanations: &[String]) -> Value {
        let [smallest, median, largest] = self.sizes();
        let duplicates = self.duplicates.iter().map(|(image, same_as, labels_differ)| json!({ "image": image, "same_as": same_as, "labels_differ": labels_differ }));
        let unreadable = self.unreadable.iter().map(
            |error| json!({ "path": error.path.display().to_string(), "reason": console::spell_flags(&error.reason) }),
        );
        json!({
            "source": self.name,
            "split": self.split_name,
            "label_source": self.label_source,
            "layout": explanations,
            "count": self.data.images.len(),
            "classes": self.data.classes,
            "counts": self.data.class_counts(),
            "sizes": { "smallest": smallest, "median": median, "largest": largest, "network": self.data.images.size() },
            "channels": self.data.images.channels(),
            "value_ranges": self.data.value_ranges.iter().map(|applied| applied.range).collect::<Vec<_>>(),
            "groups": self.groups(),
            "duplicates": duplicates.collect::<Vec<_>>(),
            "unreadable": unreadable.collect::<Vec<_>>(),
        })
    }

    fn print(&self) -> io::Result<()> {
        let data = &self.data;
        let (image_count, class_count) = (data.images.len(), data.classes.len());
        console::print(format!(
            "{}: {image_count} images, {class_count} classes, {} groups",
            self.name,
            self.groups()
        ))?;
        let labels = format_label_source(self.label_source.as_deref());
        console::print(format!("Split: {}; {labels}", self.split_name))?;
        if let [Some(smallest), Some(median), Some(largest)] = self.sizes() {
            let (size, channels) = (data.images.size(), data.images.channels());
            console::print(format!(
                "Sizes from {smallest} to {largest}, median {median}; the network sees {size} {channels}"
            ))?;
        }
        console::print(format!("Values: {}", data.value_ranges))?;
        if class_count > 0 {
            let mut table = Table::new(["class", "images"]);
            for (class, count) in data.classes.iter().zip(data.class_counts()) {
                table.add_row([class.clone(), count.to_string()]);
            }
            console::print_table(&table)?;
        }
        console::print(format!("Duplicates: {}", self.duplicates.len()))?;
        let duplicates = self
            .duplicates
            .iter()
            .map(|(a, b, differ)| format!("{a} = {b}{}", if *differ { ", under another label" } else { "" }));
        console::list_lines(duplicates).iter().try_for_each(console::print)?;
        console::print(format!("Unreadable: {}", self.unreadable.len()))?;
        self.unreadable.iter().try_for_each(|error| console::print(format!("  {}", console::spell_flags(error))))?;
        console::print("")
    }
}

/// Evenly spaced images of each of the first classes.
fn contact_sheet(data: &Dataset) -> Result<Sheet> {
    const MAX_CLASS_COUNT: usize = 100;
    let per_class = if data.classes.is_empty() { 8 * Band::PER_ROW } else { Band::PER_ROW };
    let band_count = data.classes.len().clamp(1, MAX_CLASS_COUNT);
    // A band has three channels.
    check_copy(data, 3 * data.images.len().min(band_count * per_class))?;
    let band = |class: usize| {
        let members: Vec<_> = (0..data.images.len())
            .filter(|&index| data.labels.get(index).is_none_or(|&label| label == class))
            .collect();
        let shown: Vec<_> = (0..per_class.min(members.len()))
            .map(|index| members[index * members.len() / per_class.min(members.len())])
            .collect();
        Band::image(data.images.size(), data.images.channels(), data.images.select(&shown).pixels())
    };
    Ok(Sheet((0..band_count).map(band).collect()))
}

pub fn fetch(command: &DataFetch, global: &Global) -> Result<()> {
    let known =
        DOWNLOADS.into_iter().find(|download| download.name == command.name).context("there is no such data set")?;
    let download = Download { base_url: command.mirror.as_deref().unwrap_or(known.base_url), ..known };
    let directory = command.out.clone().unwrap_or_else(|| Path::new("data").join(download.name));
    let bar = indicatif::ProgressBar::new_spinner()
        .with_style(indicatif::ProgressStyle::with_template("Fetching {bytes} {bytes_per_sec}")?);
    let (staging, _cleanup) = Cleanup::register(|| {
        let path = create_staging_directory(&directory)?.keep();
        anyhow::Ok((path.clone(), move || remove_staging_directory(&path)))
    })?;
    let outcome = download.fetch_through(&staging, &directory, &|bytes| {
        bar.inc(bytes as u64);
        true
    });
    bar.finish_and_clear();
    outcome?;
    if global.json {
        return console::print_json(&json!({ "data": directory.display().to_string(), "credit": download.credit }));
    }
    console::print(download.credit)?;
    Ok(console::print(format!("Saved in {}, which `train` reads", directory.display()))?)
}

/// After a signal the download still runs, and each file that it creates during the removal makes that fail once.
fn remove_staging_directory(path: &Path) {
    const MAX_ATTEMPT_COUNT: usize = 100;
    for _ in 0..MAX_ATTEMPT_COUNT {
        if !std::fs::remove_dir_all(path).is_err_and(|error| error.kind() == ErrorKind::DirectoryNotEmpty) {
            return;
        }
    }
}
