//! How kernels read between and beyond an image's pixels.

use crate::{Context, Error, Result, driver, sync::Mutex};
use clinch_sys::*;
use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

/// What a read between pixels gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Filter {
    /// The nearest pixel.
    Nearest,
    /// The pixels around it, interpolated. This is for `read_imagef` only.
    Linear,
}

/// What a read outside the image gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Edge {
    /// The nearest pixel of the edge.
    Clamp,
    /// Zeros.
    Border,
    /// The image again. This needs normalized coordinates.
    Repeat,
    /// The image again, flipped each time. This needs normalized coordinates.
    Reflect,
}

/// A `sampler_t` argument. In a signature it stands for itself, and a launch takes a reference to it.
#[derive(Clone)]
pub struct Sampler {
    pub(crate) raw: Arc<driver::Sampler>,
    pub(crate) context: Context,
}

crate::debug!([] Sampler, |sampler| context: sampler.context);

/// A context's samplers, of which there are at most twelve. They live until its work is done, because PoCL deletes a
/// released one while a kernel still uses it.
pub(crate) type Samplers = Mutex<HashMap<(bool, cl_addressing_mode, cl_filter_mode), Arc<driver::Sampler>>>;

impl Context {
    /// A sampler whose coordinates are in pixels.
    pub fn sampler(&self, filter: Filter, edge: Edge) -> Result<Sampler> {
        if matches!(edge, Edge::Repeat | Edge::Reflect) {
            return Err(Error::invalid(
                "a repeating edge needs normalized coordinates; use `normalized_sampler`",
            ));
        }
        self.new_sampler(false, filter, edge)
    }

    /// A sampler whose coordinates run from 0 to 1 across the image.
    pub fn normalized_sampler(&self, filter: Filter, edge: Edge) -> Result<Sampler> {
        self.new_sampler(true, filter, edge)
    }

    fn new_sampler(&self, normalized: bool, filter: Filter, edge: Edge) -> Result<Sampler> {
        super::ensure_images(self)?;
        let filter = match filter {
            Filter::Nearest => CL_FILTER_NEAREST,
            Filter::Linear => CL_FILTER_LINEAR,
        };
        let edge = match edge {
            Edge::Clamp => CL_ADDRESS_CLAMP_TO_EDGE,
            Edge::Border => CL_ADDRESS_CLAMP,
            Edge::Repeat => CL_ADDRESS_REPEAT,
            Edge::Reflect => CL_ADDRESS_MIRRORED_REPEAT,
        };
        let raw = match self.core.samplers.lock().entry((normalized, edge, filter)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                new.insert(Arc::new(driver::Sampler::new(&self.core.raw, normalized, edge, filter)?)).clone()
            }
        };
        Ok(Sampler { raw, context: self.clone() })
    }
}
