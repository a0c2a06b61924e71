//! Mistakes that do not compile. Each has a twin that does, so that none fails for another reason.

macro_rules! refused {
    ($($name:ident: $wrong:literal, $right:literal;)*) => {$(
        #[doc = refused!(@test "compile_fail", $wrong)]
        #[doc = refused!(@test "no_run", $right)]
        mod $name {}
    )*};
    (@test $mode:literal, $code:literal) => {
        concat!(
            "```", $mode, "\n",
            "use clinch::*;\n",
            "fn run(gpu: Context, copy: Kernel<(In<i32>, Out<i32>)>, mut a: Buffer<i32>, mut b: Buffer<i32>,\n",
            "       mut mirror: Mirror<i32>, mut host: Vec<i32>) -> Result<()> {\n",
            $code, "\nOk(()) }\n```\n"
        )
    };
}

refused! {
    source_changed_under_its_upload:
        "let upload = a.write(host)?; host[0] = 1;",
        "let upload = a.write(host)?; upload.wait()?[0] = 1;";
    destination_used_before_its_download_ends:
        "let download = a.download_into(host)?; let first = host[0];",
        "let download = a.download_into(host)?; let first = download.wait()?[0];";
    borrowed_source_in_a_call_that_does_not_block:
        "a.write(&host[..])?;",
        "a.write_from(&host[..])?;";
    one_buffer_as_in_and_out:
        "copy.launch(1, (&a, &mut a))?;",
        "copy.launch(1, (&a, &mut b))?;";
    one_buffer_twice_in_a_dynamic_list:
        "dynamic::Args::new().buffer(&a).buffer_mut(&mut a);",
        "dynamic::Args::new().buffer(&a).buffer_mut(&mut b);";
    shared_reference_as_out:
        "copy.launch(1, (&a, &b))?;",
        "copy.launch(1, (&a, &mut b))?;";
    shared_view_as_out:
        "copy.launch(1, (&a, &mut b.slice(..)?))?;",
        "copy.launch(1, (&a, &mut b.slice_mut(..)?))?;";
    buffer_of_another_element:
        "copy.launch(1, (&gpu.buffer::<f32>(1)?, &mut b))?;",
        "copy.launch(1, (&gpu.buffer::<i32>(1)?, &mut b))?;";
    element_with_invalid_bit_patterns:
        "gpu.buffer::<bool>(1)?;",
        "gpu.buffer::<u8>(1)?;";
    destination_used_inside_its_scope:
        "gpu.scope(|scope| { scope.read(&a, &mut host)?; Ok(host[0]) })?;",
        "gpu.scope(|scope| scope.read(&a, &mut host))?; host[0];";
    source_that_ends_inside_the_scope:
        "gpu.scope(|scope| { let own = vec![1]; scope.write(&mut a, &own) })?;",
        "let own = vec![1]; gpu.scope(|scope| scope.write(&mut a, &own))?;";
    scope_forgotten:
        "gpu.scope(|scope| { std::mem::forget(*scope); Ok(()) })?;",
        "gpu.scope(|scope| { let _ = scope; Ok(()) })?;";
    buffer_written_while_mapped:
        "let guard = a.map()?; a.fill(0)?; guard[0];",
        "let guard = a.map()?; guard[0]; drop(guard); a.fill(0)?;";
    whole_used_beside_its_parts:
        "let (mut left, _) = a.split_at_mut(0)?; a.download()?; left.fill(0)?;",
        "let (mut left, _) = a.split_at_mut(0)?; left.fill(0)?; a.download()?;";
    view_swapped_out_of_its_borrow:
        "std::mem::swap(&mut *a.slice_mut(..)?, &mut *b);",
        "std::mem::swap(&mut a, &mut b);";
    mirror_grown_under_a_guard:
        "let guard = mirror.read(..)?; mirror.push(1)?; guard[0];",
        "let guard = mirror.read(..)?; guard[0]; drop(guard); mirror.push(1)?;";
}
