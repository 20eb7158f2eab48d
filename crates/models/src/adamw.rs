/// The coefficients of one AdamW step, which the trainer computes and every engine applies:
/// w ← decay_factor·w − step_size·m / (√(square_scale·v) + ε), where m and v are the running means of
/// the gradient and of its square.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct AdamWStep {
    /// 1 − rate·weight decay
    pub decay_factor: f32,
    /// The rate over the bias correction of m.
    pub step_size: f32,
    /// 1 over the bias correction of v.
    pub square_scale: f32,
}

impl AdamWStep {
    /// β₁ and β₂, the shares of m and v that a step keeps.
    pub const BETAS: [f32; 2] = [0.9, 0.999];
    /// ε
    pub const EPSILON: f32 = 1e-8;

    /// The coefficients of step `step_index`, counted from 0.
    pub fn new(rate: f32, weight_decay: f32, step_index: usize) -> Self {
        let [mean_correction, square_correction] =
            Self::BETAS.map(|beta| (1.0 - f64::from(beta).powf(step_index as f64 + 1.0)) as f32);
        Self {
            decay_factor: 1.0 - rate * weight_decay,
            step_size: rate / mean_correction,
            square_scale: square_correction.recip(),
        }
    }
}
