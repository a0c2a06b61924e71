//! What the source scan says about each way of using a pointer.

use clinch_model::history::Effect::{self, MayWrite, Read, Write};
use clinch_model::kernel_source::parameter_effects;

fn effect(prelude: &str, body: &str) -> Effect {
    let source = format!("{prelude}\r\nkernel void k(global int *p, global int *q) {{ int i = 0; {body} }}");
    parameter_effects(&source, "", "k").expect("the kernel is plain")[0]
}

#[test]
fn plain_loads_are_reads() {
    for body in [
        "",
        "q[i] = p[i];",
        "q[p[i]] += *p + p[p[0]].x;",
        "if (p[i] == 1 && p[1] <= 2) q[i] = max(p[i], 3);",
        "q[i] = vload4(i, p).x + sizeof(*p);",
        "/* p[i] = 1; */ // p[i] = 2;\n printf(\"p[i] = 3\");",
    ] {
        assert_eq!(effect("", body), Read, "{body}");
    }
}

#[test]
fn a_store_that_always_runs_is_a_write() {
    for body in ["p[i] = 1;", "p[get_global_id(0)] += 2;", "*p <<= 1;", "p[i].x++;", "p->a[2] = q[0];"] {
        assert_eq!(effect("", body), Write, "{body}");
    }
}

#[test]
fn anything_else_may_write() {
    for body in [
        "if (i) p[i] = 1;",
        "if (i) return; p[i] = 1;",
        "++p[i];",
        "(*p)++;",
        "*p++;",
        "helper(p);",
        "atomic_inc(&p[i]);",
        "vstore4(0, i, p);",
        "global int *alias = p + 1;",
        "{ int x, *r = &x; int *p = r; }",
        "\n#if 0\np[i] = 1;\n#endif\n",
    ] {
        assert_eq!(effect("", body), MayWrite, "{body}");
    }
    assert_eq!(effect("#define AT(i) \\\n p[i]", "AT(i) = 1;"), MayWrite);
    assert_eq!(effect("#define ZERO(x) x = 0", "ZERO(p[i]);"), MayWrite);
    assert_eq!(effect("#define LEAVE return", "LEAVE; p[i] = 1;"), MayWrite);
}

#[test]
fn only_a_single_plain_definition_is_read() {
    let promised =
        "kernel void k(global const int *p, int n); kernel void k(global const int *p, int n) { f(p); }";
    assert_eq!(parameter_effects(promised, "", "k"), Some(vec![Read, MayWrite]));
    for source in
        ["", "k(", "void k(int *p) {} void k(int *p) {}", "void k(\n#if A\nint *p\n#endif\n) {}", "é \"k"]
    {
        assert_eq!(parameter_effects(source, "", "k"), None, "{source}");
    }
}
