//! What the source scan says about each way of using a pointer.

use clinch_model::history::Effect::{self, MayWrite, Read, Write};
use clinch_model::kernel_source::parameter_effects;

/// What a kernel does through `p`, which points at `element`s.
fn effect_on(element: &str, options: &str, prelude: &str, body: &str) -> Effect {
    let source =
        format!("{prelude}\r\nkernel void k(global {element} *p, global int *q) {{ int i = 0; {body} }}");
    parameter_effects(&source, options, "k").expect("the kernel is plain")[0]
}

fn effect(prelude: &str, body: &str) -> Effect {
    effect_on("int", "", prelude, body)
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
    for body in ["p[i] = 1;", "p[get_global_id(0)] += 2;", "*p <<= 1;", "p[i].x++;", "p += 4; p[0] = 1;"] {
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
        "{ int p[2]; p[0] = 1; }",
        "p = q; p[0] = 1;",
        "vload_and_clear(i, p);",
        "asm volatile(\"mov %0, 1;\" : \"=r\"(p[i]));",
        "if (i == '\"') p[i] = '\"';",
        "printf(\"\\\"\"); if (i) p[i] = 1; printf(\"\\\"\");",
        "p[i]\n#if 1\n= 1\n#endif\n;",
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

#[test]
fn a_definition_that_the_preprocessor_may_change_is_not_read() {
    for source in [
        "#if A\nkernel void k(global int *p) {}\n#else\n#include \"other.h\"\n#endif",
        "#if A\nkernel void k(global int *p) {}\n#else\nDEFINE(k)\n#endif",
        "#define EACH(i) for (int i = 0; i < 4; i++) {\nkernel void k(global int *p) { EACH(i) } p[0] = 1; }",
        "kernel void k(global int *p) { {\n#if A\n}\n#else\n}\n#endif\np[0] = 1; }",
    ] {
        assert_eq!(parameter_effects(source, "", "k"), None, "{source}");
    }
    let guarded = "#ifndef ONCE\nkernel void k(global int *p) {}\n#endif";
    assert_eq!(parameter_effects(guarded, "", "k"), Some(vec![Read]));
}

#[test]
fn a_macro_may_store_wherever_it_is_defined() {
    for (name, value, body) in [
        ("STORE(to, v)", "((to) = (v))", "STORE(p[i], 1);"),
        ("STORE(to, v)", "((to) = (v))", "STORE((p[i]), max(i, 1));"),
        ("AT(i)", "p[i]", "AT(i) = 1;"),
        ("OUT", "p", "OUT[i] = 1;"),
        ("OP", "+=", "p[i] OP 1;"),
        ("NEXT", "++", "NEXT p[i];"),
        ("ADDRESS", "&", "atomic_inc(ADDRESS (p[i]));"),
        ("JOIN(a, b)", "a##b", "JOIN(ST, ORE)(p[i], 1);"),
        ("GUARD", "if (i > 3) return", "GUARD; p[i] = 1;"),
    ] {
        let definition = format!("#define {name} {value}");
        assert_eq!(effect(&definition, body), MayWrite, "{definition}");
        assert_eq!(effect("#include \"macros.h\"", body), MayWrite, "{body}");
        for options in [
            format!("-w -D\"{name}={value}\" -cl-mad-enable"),
            format!("-D '{name}={value}'"),
            format!("-D{name}={value}"),
            "-include macros.h".into(),
        ] {
            assert_eq!(effect_on("int", &options, "", body), MayWrite, "{options}");
        }
    }
    assert_eq!(effect_on("int", "-DINNER=p", "#define OUTER INNER", "OUTER[i] = 1;"), MayWrite);
    let pasted = "#define OUT(n) out##n\nkernel void k(global int *out1) { OUT(1)[0] = 1; }";
    assert_eq!(parameter_effects(pasted, "", "k"), Some(vec![MayWrite]));
}

#[test]
fn macros_and_headers_that_cannot_store_change_nothing() {
    let (options, prelude) =
        ("-DN=64 -D T=float -I include", "#define AT(y, x) ((y) * N + (x))\n#define U p");
    assert_eq!(effect_on("T", options, prelude, "q[AT(i, 1)] = (T)p[AT(1, i)] * N;"), Read);
    assert_eq!(effect_on("T", options, prelude, "i = AT(i, N); p[i] = 1;"), Write);
    assert_eq!(effect("#include <a.h>", "size_t n = get_global_id(0); q[n] = p[n] + i;"), Read);
    assert_eq!(effect("#include <a.h>", "p[get_global_id(0)] = FROM_HEADER;"), Write);
}

const STRUCTS: &str = "
    typedef int row[4];
    typedef struct __attribute__((packed)) { float mass, x[3]; row bins; int grid[2][N]; global int *link; } Body;
    struct Pair { Body first; float4 speed __attribute__((aligned(16))); MEMBER(int, w); };";

#[test]
fn an_array_inside_the_object_gives_an_address() {
    for (element, body) in [
        ("Body", "helper(p[i].x);"),
        ("Body", "global float *to = p->x; to[0] = 1;"),
        ("Body", "*p[i].x = 1;"),
        ("Body", "*((*p).x + 1) = 1;"),
        ("Body", "atomic_inc(p->bins + i);"),
        ("Body", "vstore2(0, 0, p->grid[1]);"),
        ("Body", "p->link[0] = 1;"),
        ("struct Pair", "helper(p->first.x);"),
        ("struct Pair", "helper(p->w);"),
        ("struct Pair", "helper(p->undeclared);"),
        ("row", "helper(p[i]);"),
        ("row", "helper(*p);"),
        ("Unknown", "helper(p[i]);"),
    ] {
        assert_eq!(effect_on(element, "", STRUCTS, body), MayWrite, "{body}");
    }
}

#[test]
fn a_value_inside_the_object_is_read_or_written() {
    for (element, value) in [
        ("Body", "p[i]"),
        ("Body", "p->mass"),
        ("Body", "p[i].x[2]"),
        ("Body", "p->bins[i]"),
        ("Body", "p->grid[1][i]"),
        ("struct Pair", "p->first.mass"),
        ("struct Pair", "p[i].speed.s01"),
        ("row", "p[i][1]"),
    ] {
        assert_eq!(effect_on(element, "", STRUCTS, &format!("helper({value});")), Read, "{value}");
        assert_eq!(effect_on(element, "", STRUCTS, &format!("{value} = v;")), Write, "{value}");
    }
}

#[test]
fn an_unusual_parameter_or_language_may_write() {
    for source in [
        "kernel void k(global int (*p)[4]) { if (1) p[0][0] = 1; }",
        "kernel void k(global int *p __attribute__((aligned(4)))) { if (1) p[0] = 1; }",
        "kernel void k(global int *out) { if (1) o\\\nut[0] = 1; }",
        "#define const\nkernel void k(global const int *p) { if (1) p[0] = 1; }",
    ] {
        assert_eq!(parameter_effects(source, "", "k"), Some(vec![MayWrite]), "{source}");
    }
    assert_eq!(effect_on("int", "-cl-std=CLC++", "", "clear(p[i]);"), MayWrite);
}

#[test]
fn text_that_is_cut_short_causes_no_panic() {
    let source = format!(
        "{STRUCTS}\n#if A\n#define B(x) x\n#endif\nvoid k(Body *p, int *) {{ B('\\''); p->x[0]++; }}"
    );
    assert_eq!(parameter_effects(&source, "", "k"), Some(vec![Write, MayWrite]));
    for cut in 0..source.len() {
        let without_one = [&source[..cut], &source[cut + 1..]].concat();
        assert_eq!(parameter_effects(&source[..cut], &without_one, "k"), None);
        assert!(parameter_effects(&without_one, "-D", "k").is_none_or(|effects| !effects.is_empty()));
    }
}

fn size(source: &str, options: &str, type_name: &str) -> Option<usize> {
    clinch_model::kernel_source::parameter_types(source, options, "k", &[type_name])[0].size
}

#[test]
fn a_type_has_the_size_that_the_language_gives_it() {
    for (source, type_name, expected) in [
        ("typedef double real;", "real", 8),
        ("typedef unsigned short u16; typedef u16 pixel;", "pixel*", 2),
        ("typedef struct { float3 position; int tag; } Body;", "Body", 32),
        ("struct Pair { char a, b[3]; const long c; };", "struct Pair*", 16),
        ("#define N 3\ntypedef union U { short a[N][2]; int b; } U;", "U", 12),
        ("struct In { double d; char c; }; typedef struct { char c; struct In in[2]; } Out;", "Out", 40),
    ] {
        assert_eq!(size(source, "", type_name), Some(expected), "{source}");
    }
    assert_eq!(size("typedef REAL real;", "-DREAL=float", "real"), Some(4));
}

#[test]
fn a_size_that_the_text_leaves_in_doubt_is_not_given() {
    for source in [
        "#ifdef WIDE\ntypedef double T;\n#else\ntypedef float T;\n#endif",
        "#ifndef N\n#define N 2\n#endif\ntypedef struct { int a[N]; } T;",
        "#include \"types.h\"\ntypedef float T;",
        "typedef struct { char a; int b; } __attribute__((packed)) T;",
        "typedef struct __attribute__((packed)) { char a; int b; } T;",
        "#define PACKED __attribute__((packed))\ntypedef struct PACKED { char a; int b; } T;",
        "#if 1\n#define PACKED __attribute__((packed))\n#endif\nstruct S { char a; int b; } PACKED; typedef struct S T;",
        "#define PACKED __attribute__((packed))\nPACKED typedef struct { char a; int b; } T;",
        "__attribute__((aligned(16))) typedef struct { char a; } T;",
        "#pragma pack(1)\ntypedef struct { char a; int b; } T;",
        "typedef struct { int a;\n#ifdef MORE\nint b;\n#endif\n} T;",
        "typedef struct { global int *p; } T;",
        "typedef struct { int n; float rest[]; } T;",
        "typedef struct { size_t n; bool b; } T;",
        "typedef struct { int a[010]; } T;",
        "typedef T T;",
        "typedef float T;\n#define float double",
    ] {
        assert_eq!(size(source, "", "T"), None, "{source}");
    }
}

#[test]
fn variables_that_outlast_a_launch_are_told_from_other_declarations() {
    use clinch_model::kernel_source::has_variables;
    for source in [
        "global int next;",
        "void f() {} int next = 1;",
        "struct S { int a; } s;",
        "kernel void k() { static global int n; }",
    ] {
        assert!(has_variables(source), "{source}");
    }
    let plain = "constant int table[2] = {1, 2}; typedef struct { int a; } S; struct T { int b; }; enum { A }; struct U;
        static int f(global int *p); const sampler_t s = 0; static inline void g() { int n; }; kernel void k() { int m; }";
    assert!(!has_variables(plain));
}
