//! Mistakes give typed errors that say what to do, and lose nothing.

use crate::rig::*;
use clinch::{Context, Error, Grid, Rect, Result};

#[test]
fn a_build_failure_carries_the_compilers_log() -> Result<()> {
    let gpu = Context::new()?;
    assert_error!(
        gpu.build("kernel void k(global int *x) { *x = no_such_name; }"),
        Error::Build { .. },
        "no_such_name"
    );
    assert_error!(gpu.build("kernel void k() {}\0"), Error::Invalid { .. }, "NUL");
    let program = gpu.build("\u{feff}kernel void k(global int *x)\r\n{\r\n\r\n*x = 1; }\r\n")?;
    assert_error!(program.unchecked_kernel::<()>("K"), Error::NoSuchKernel { .. }, "[\"k\"]");
    Ok(())
}

#[test]
#[allow(clippy::reversed_empty_ranges, reason = "that is the mistake")]
fn ranges_and_lengths_are_checked() -> Result<()> {
    let gpu = Context::new()?;
    let mut buffer = gpu.upload(ramp(12))?;
    assert_error!(buffer.slice(5..13), Error::OutOfBounds { len: 12, .. }, "5..13");
    assert_error!(buffer.slice(7..3), Error::OutOfBounds { .. });
    assert_error!(buffer.slice(..=usize::MAX), Error::OutOfBounds { .. });
    assert_error!(buffer.copy_within(..4, usize::MAX), Error::OutOfBounds { .. });
    assert_error!(buffer.write(vec![0; 11]), Error::LengthMismatch { from: 11, to: 12, .. });
    assert_error!(buffer.read_into(&mut [0; 13]), Error::LengthMismatch { .. });
    assert_error!(buffer.split_at_mut(1), Error::Misaligned { offset: 4, .. } | Error::Unsupported { .. });
    assert_error!(buffer.download_rect(Rect::new([4, 3], [2, 0], [3, 1])), Error::OutOfBounds { .. });
    assert_error!(buffer.download_rect(Rect::whole([usize::MAX, 2])), Error::OutOfBounds { .. });
    assert_eq!(buffer.to_vec()?, ramp(12));
    Ok(())
}

#[test]
fn extents_and_grids_are_checked() -> Result<()> {
    let rig = Rig::new()?;
    let mut buffer = rig.gpu.upload(ramp(SMALL))?;
    let mut launch = |grid: Grid| rig.add.launch(grid, (&mut buffer, 1));
    assert_error!(launch(Grid::new(SMALL + 1)), Error::Extent { needed: 65, len: 64, .. }, "`add`", "`data`");
    assert_error!(launch(Grid::new(SMALL).with_offset([1])), Error::Extent { needed: 65, .. });
    assert_error!(
        launch(Grid::new([usize::MAX / 2 + 1, 2])),
        Error::Extent { needed: usize::MAX, .. },
        "overflows"
    );
    assert_error!(launch(Grid::new(2).with_offset([usize::MAX])), Error::Extent { .. });
    assert_error!(launch(Grid::new(SMALL).with_local([5])), Error::Invalid { .. }, "does not divide");
    assert_error!(launch(Grid::new(SMALL).with_local([0])), Error::Invalid { .. });
    assert_error!(launch(Grid::new(1 << 20).with_local([1 << 20])), Error::Invalid { .. }, "too large");
    assert_error!(launch(Grid::new(SMALL).with_local([1, 1])), Error::Invalid { .. }, "dimensions");
    assert_error!(
        rig.add.clone().dimensions(1).launch([2, 2], (&mut buffer, 1)),
        Error::Invalid { .. },
        "1D grid"
    );
    assert_eq!(buffer.to_vec()?, ramp(SMALL));
    Ok(())
}

#[test]
fn objects_of_another_context_are_refused() -> Result<()> {
    let (rig, other) = (Rig::new()?, Context::new()?);
    let mut foreign = other.buffer(SMALL)?;
    assert_error!(rig.add.launch(SMALL, (&mut foreign, 1)), Error::WrongContext { .. }, "`data`", "import");
    assert_error!(rig.gpu.buffer(SMALL)?.copy_from(&foreign), Error::WrongContext { .. });
    assert_error!(rig.add.on(&other.lane()?), Error::WrongContext { .. });
    Ok(())
}

#[test]
fn a_full_device_is_an_error_and_recovers() -> Result<()> {
    let gpu = Context::builder().memory_limit(16 << 20).open()?;
    assert_error!(gpu.buffer::<u64>(usize::MAX / 4), Error::DeviceFull { .. });
    assert_error!(
        gpu.buffer::<u8>(gpu.device().max_buffer_size() as usize + 1),
        Error::DeviceFull { .. },
        "at most"
    );
    let held: Vec<_> = (0..4).map(|_| gpu.upload(vec![1_u8; 4 << 20])).collect::<Result<_>>()?;
    assert_error!(gpu.buffer::<u8>(1), Error::DeviceFull { .. }, "drop buffers");
    drop(held);
    assert_eq!(gpu.buffer::<u8>(16 << 20)?.slice(..1)?.to_vec()?, [0]);
    Ok(())
}

#[test]
fn empty_buffers_and_launches_just_work() -> Result<()> {
    on_both_paths(|rig| {
        let (mut empty, mut full) = (rig.gpu.upload(Vec::<i32>::new())?, rig.gpu.upload(ramp(SMALL))?);
        rig.add.launch(0, (&mut empty, 1))?.wait()?;
        rig.add.launch([SMALL, 0], (&mut full, 1))?.wait()?;
        empty.fill(1)?.wait()?;
        empty.copy_from(&full.slice(3..3)?)?.wait()?;
        full.slice_mut(SMALL..)?.write(rig.gpu.pinned(0)?)?.wait()?;
        assert!(empty.to_vec()?.is_empty() && empty.map_mut()?.is_empty() && empty.chunks_mut(4)?.is_empty());
        assert!(full.download_rect(Rect::new([8, 8], [8, 0], [0, 8]))?.wait()?.is_empty());
        assert!(Context::new()?.import(&empty)?.to_vec()?.is_empty());
        full.to_vec().map(|values| assert_eq!(values, ramp(SMALL)))
    })
}
