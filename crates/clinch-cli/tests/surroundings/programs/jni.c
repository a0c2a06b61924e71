/* The native methods of Host.java. */
#include "pipeline.h"
#include <jni.h>

static Pipeline *pipeline;

JNIEXPORT jobject Java_Host_open(JNIEnv *env, jclass host) {
    pipeline = pipeline_open();
    return (*env)->NewDirectByteBuffer(env, pipeline_input(pipeline), PIPELINE_COUNT * sizeof(int));
}

JNIEXPORT void Java_Host_start(JNIEnv *env, jclass host, jint round) { pipeline_start(pipeline, round); }
JNIEXPORT jlong Java_Host_finish(JNIEnv *env, jclass host) { return pipeline_finish(pipeline); }
JNIEXPORT void Java_Host_close(JNIEnv *env, jclass host) { pipeline_close(pipeline); }
