//! Showing a run on the terminal, and saving its checkpoints.

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use anyhow::Result;
use indicatif::ProgressBar;
use pyranet_train::{Event, Phase, Progress, TrainingObserver, Warning};

use crate::{checkpoint_file::CheckpointFile, console, interrupt};

/// An epoch can be shorter than formatting a line.
const REDRAW_INTERVAL: Duration = Duration::from_millis(50);

/// Prints warnings, and the progress of decoding.
pub struct ConsoleObserver;

impl TrainingObserver for ConsoleObserver {
    fn on_warning(&mut self, warning: &Warning) {
        console::print_warning(warning);
    }

    fn on_decoding(&mut self, image_count: usize) -> Box<dyn Fn() + Sync> {
        let bar = console::create_progress_bar("Reading", image_count);
        Box::new(move || bar.inc(1))
    }
}

/// Also prints each event of an audit, and the progress of each fold.
#[derive(Default)]
pub struct AuditObserver {
    bar: Option<ProgressBar>,
}

impl TrainingObserver for AuditObserver {
    fn on_event(&mut self, event: &Event<'_>) {
        self.bar = None;
        console::print_status(event.get_topic(), event);
        if let Event::FoldStarted { epoch_count, .. } = event {
            self.bar = Some(console::create_progress_bar("Training", *epoch_count));
        }
    }

    fn on_warning(&mut self, warning: &Warning) {
        self.bar = None;
        ConsoleObserver.on_warning(warning);
    }

    fn on_decoding(&mut self, image_count: usize) -> Box<dyn Fn() + Sync> {
        ConsoleObserver.on_decoding(image_count)
    }

    fn on_progress(&mut self, progress: &Progress<'_>) -> ControlFlow<()> {
        if let (Phase::Training { state, .. }, Some(bar)) = (progress.phase, &self.bar) {
            bar.set_position(state.get_epoch_count() as u64);
        }
        ControlFlow::Continue(())
    }
}

/// Also prints each event and the progress of training, and saves a checkpoint at intervals and on a signal.
pub struct RunObserver<'a> {
    file: &'a CheckpointFile,
    save_interval: Duration,
    last_save: Instant,
    last_redraw: Instant,
    bar: Option<ProgressBar>,
    /// Whether the run got past the validation of its data.
    pub has_started: bool,
    /// The result of saving when the run was interrupted.
    pub final_save: Result<()>,
}

impl<'a> RunObserver<'a> {
    pub fn new(file: &'a CheckpointFile, save_interval: Duration) -> Self {
        let now = Instant::now();
        Self {
            file,
            save_interval,
            last_save: now,
            last_redraw: now,
            bar: None,
            has_started: false,
            final_save: Ok(()),
        }
    }

    pub fn clear_bar(&mut self) {
        self.bar = None;
    }

    fn print_above_bar(&self, print: impl FnOnce()) {
        match &self.bar {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    fn draw_progress(&mut self, phase: Phase<'_>) {
        match (phase, &self.bar) {
            (Phase::SelfOrganization { growth, image_count }, _) => {
                let bar = self.bar.get_or_insert_with(|| console::create_progress_bar("Growing", image_count));
                bar.set_message(format!("stage {}: {} planes", growth.stage + 1, growth.planes));
                bar.set_position(growth.presented as u64);
            }
            (Phase::Training { state, .. }, Some(bar)) if self.last_redraw.elapsed() > REDRAW_INTERVAL => {
                let validation =
                    state.get_latest_epoch().validation.map(|score| format!(", validation {:.4}", score.loss));
                bar.set_message(format!(
                    "loss {:.4}{}",
                    state.get_latest_epoch().train.loss,
                    validation.unwrap_or_default()
                ));
                bar.set_position(state.get_epoch_count() as u64);
                self.last_redraw = Instant::now();
            }
            (Phase::Detection(state), Some(bar)) => bar.set_position(state.get_step() as u64),
            _ => {}
        }
    }
}

impl TrainingObserver for RunObserver<'_> {
    fn on_event(&mut self, event: &Event<'_>) {
        if let Event::LearningStarted = event {
            interrupt::defer();
            self.has_started = true;
            self.last_save = Instant::now();
            return;
        }
        self.print_above_bar(|| console::print_status(event.get_topic(), event));
        if let Event::PhaseStarted { epoch_count: length, .. } | Event::StageStarted { step_count: length, .. } = event
        {
            self.clear_bar();
            self.bar = Some(console::create_progress_bar("Training", *length));
        }
    }

    fn on_warning(&mut self, warning: &Warning) {
        self.print_above_bar(|| console::print_warning(warning));
    }

    fn on_decoding(&mut self, image_count: usize) -> Box<dyn Fn() + Sync> {
        ConsoleObserver.on_decoding(image_count)
    }

    fn on_progress(&mut self, progress: &Progress<'_>) -> ControlFlow<()> {
        self.draw_progress(progress.phase);
        if interrupt::is_requested() {
            self.final_save = self.file.save(progress);
            return ControlFlow::Break(());
        }
        if matches!(progress.phase, Phase::Training { .. } | Phase::Detection(_))
            && self.last_save.elapsed() >= self.save_interval
        {
            if let Err(error) = self.file.save(progress) {
                self.print_above_bar(|| {
                    console::warn(format!("{error:#}; training continues, and any earlier state is intact"))
                });
            }
            self.last_save = Instant::now();
        }
        ControlFlow::Continue(())
    }
}
