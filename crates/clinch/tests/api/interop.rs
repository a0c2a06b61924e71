//! Raw OpenCL beside the library.

use crate::rig::*;
use clinch::{Context, Error, Result, raw::Loan};
use clinch_sys::{CL_COMPLETE, CL_MEM_COPY_HOST_PTR, Table};
use std::ptr::{null, null_mut};

fn api() -> &'static Table {
    clinch_sys::load().unwrap()
}

#[test]
fn lent_commands_are_ordered_with_ours() -> Result<()> {
    on_both_paths(|rig| {
        let (mut from, mut to) = (rig.gpu.upload(vec![1; LARGE])?, rig.gpu.mirror(vec![0; LARGE + 1])?);
        rig.add.on(&rig.gpu.lane()?)?.launch(LARGE, (&mut from, 1))?;
        // SAFETY: the copy is on the lent queue, and keeps to the loans.
        let status =
            rig.gpu.lend([Loan::read(&from), Loan::write(&mut to)], |handles, [from, to]| unsafe {
                api().clEnqueueCopyBuffer.unwrap()(
                    handles.queue,
                    from,
                    to,
                    0,
                    4,
                    4 * LARGE,
                    0,
                    null(),
                    null_mut(),
                )
            })?;
        from.write(vec![-1; LARGE])?;
        assert_eq!((status, to.read(..1)?[0]), (0, 0));
        to.read(1..).map(|copied| assert_all(&copied, 2))
    })
}

#[test]
fn a_loan_behind_a_closed_gate_is_an_error() -> Result<()> {
    let gpu = Context::new()?;
    let (mut buffer, (gate, opened)) = (gpu.buffer::<u8>(1)?, gpu.gate());
    buffer.hold_until(&opened)?;
    assert_error!(gpu.lend([Loan::read(&buffer)], |_, _| ()), Error::WouldDeadlock);
    gate.open();
    gpu.finish()
}

#[test]
fn a_context_a_buffer_and_an_event_are_adopted() -> Result<()> {
    let (api, device) = (api(), Context::new()?.lend([], |handles, []| handles.device)?);
    let mut values = ramp(SMALL);
    // SAFETY: each handle is used while this test or clinch holds a reference to it.
    unsafe {
        let context = api.clCreateContext.unwrap()(null(), 1, &device, None, null_mut(), null_mut());
        let start = values.as_mut_ptr().cast();
        let memory = api.clCreateBuffer.unwrap()(context, CL_MEM_COPY_HOST_PTR, 4 * SMALL, start, null_mut());
        let events =
            [CL_COMPLETE, -5].map(|status| (api.clCreateUserEvent.unwrap()(context, null_mut()), status));
        let gpu = Context::builder().adopt(context, device)?;
        assert_error!(Context::new()?.adopt_buffer::<i32>(memory), Error::WrongContext { .. });
        let mut buffer = gpu.adopt_buffer::<i32>(memory)?;
        api.clReleaseMemObject.unwrap()(memory);
        api.clReleaseContext.unwrap()(context);

        let [good, bad] = events.map(|(event, status)| {
            buffer.hold_until(&gpu.adopt_event(event)?)?;
            let download = buffer.download()?;
            assert!(!download.is_done());
            api.clSetUserEventStatus.unwrap()(event, status);
            api.clReleaseEvent.unwrap()(event);
            download.wait()
        });
        assert_eq!(good?, ramp(SMALL));
        assert_error!(bad, Error::DependencyFailed { .. }, "adopted event");
    }
    Ok(())
}

#[test]
fn a_lent_kernel_runs_on_any_number_of_loans() -> Result<()> {
    use clinch_sys::*;
    use std::ptr::{null, null_mut};
    let (rig, api) = (Rig::new()?, load().unwrap());
    let mut buffers = (0..5).map(|value| rig.gpu.upload(vec![value; SMALL])).collect::<Result<Vec<_>>>()?;
    let (mut program, amount) = (null_mut::<c_void>(), 10_i32);
    // SAFETY: the launches are on the lent queue and keep to the loans, and each pointer has the size given with it.
    let launch = |kernel, queue, memory: &cl_mem| unsafe {
        api.clSetKernelArg.unwrap()(kernel, 0, size_of::<cl_mem>(), std::ptr::from_ref(memory).cast())
            | api.clSetKernelArg.unwrap()(kernel, 1, 4, (&raw const amount).cast())
            | api.clEnqueueNDRangeKernel.unwrap()(
                queue,
                kernel,
                1,
                null(),
                &SMALL,
                null(),
                0,
                null(),
                null_mut(),
            )
    };
    let built =
        rig.gpu.build("kernel void add(global int *x, int amount) { x[get_global_id(0)] += amount; }")?;
    let statuses = built.unchecked_kernel::<(clinch::InOut<i32>, i32)>("add")?.lend(|kernel| {
        // SAFETY: the answer is one handle.
        unsafe {
            api.clGetKernelInfo.unwrap()(
                kernel,
                CL_KERNEL_PROGRAM,
                size_of::<cl_program>(),
                (&raw mut program).cast(),
                null_mut(),
            )
        };
        rig.gpu.lend_all(buffers.iter_mut().map(Loan::write), |handles, memory| {
            assert_eq!(handles.device, rig.gpu.device().as_raw());
            memory.iter().map(|memory| launch(kernel, handles.queue, memory)).collect::<Vec<_>>()
        })
    })??;
    assert_eq!((statuses, program), (vec![CL_SUCCESS; 5], built.as_raw()));
    buffers
        .iter()
        .zip(10..)
        .try_for_each(|(buffer, value)| buffer.to_vec().map(|values| assert_all(&values, value)))
}
