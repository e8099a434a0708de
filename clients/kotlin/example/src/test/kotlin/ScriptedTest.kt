import io.grpc.InsecureServerCredentials
import io.grpc.Metadata
import io.grpc.Status
import io.grpc.okhttp.OkHttpChannelBuilder
import io.grpc.okhttp.OkHttpServerBuilder
import kotlinx.coroutines.CancellationException
import kotlinx.coroutines.CompletableDeferred
import kotlinx.coroutines.awaitCancellation
import kotlinx.coroutines.flow.FlowCollector
import kotlinx.coroutines.flow.collect
import kotlinx.coroutines.flow.first
import kotlinx.coroutines.flow.flow
import kotlinx.coroutines.flow.toList
import kotlinx.coroutines.runBlocking
import kotlinx.coroutines.withTimeout
import stipend.client.AppTool
import stipend.client.ConnectionLost
import stipend.client.Refusal
import stipend.client.Stipend
import stipend.client.userMessage
import stipend.v1.AskRequest
import stipend.v1.AskResponse
import stipend.v1.AssistantGrpcKt
import stipend.v1.EmbedRequest
import stipend.v1.EmbedResponse
import stipend.v1.ErrorReason
import stipend.v1.Message
import stipend.v1.Role
import stipend.v1.Stop
import stipend.v1.askResponse
import stipend.v1.delta
import stipend.v1.embedRequest
import stipend.v1.embedResponse
import stipend.v1.finished
import stipend.v1.message
import stipend.v1.part
import stipend.v1.started
import stipend.v1.toolCall
import stipend.v1.toolResult
import java.net.InetSocketAddress
import java.util.concurrent.CopyOnWriteArrayList
import kotlin.test.Test
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertSame
import kotlin.test.assertTrue
import kotlin.time.Duration.Companion.seconds

/** What the stage cannot make the service do, from a scripted server and over the app's own channel. */
class ScriptedTest {
    private val asked = CopyOnWriteArrayList<AskRequest>()
    private val embedded = CopyOnWriteArrayList<EmbedRequest>()
    private val start = askResponse { started = started { questionId = "q" } }

    private fun finish(why: Stop, vararg turns: Message) = askResponse {
        finished = finished {
            stop = why
            messages += turns.toList()
        }
    }

    private fun refusal(reason: String, seconds: Int = 0) = Status.UNAVAILABLE.asException(
        Metadata().apply {
            put(Metadata.Key.of("stipend-reason", Metadata.ASCII_STRING_MARSHALLER), reason)
            put(Metadata.Key.of("retry-after", Metadata.ASCII_STRING_MARSHALLER), "$seconds")
        },
    )

    private fun scripted(script: suspend FlowCollector<AskResponse>.() -> Unit, test: suspend (Stipend) -> Unit) {
        val service = object : AssistantGrpcKt.AssistantCoroutineImplBase() {
            override fun ask(request: AskRequest) = flow(script).also { asked += request }

            override suspend fun embed(request: EmbedRequest): EmbedResponse {
                embedded += request
                if (embedded.size == 1) throw Status.UNAVAILABLE.asException()
                return embedResponse { assistant = "x".repeat(5 shl 20) }
            }
        }
        val loopback = InetSocketAddress("127.0.0.1", 0)
        val server = OkHttpServerBuilder.forPort(loopback, InsecureServerCredentials.create()).addService(service).build().start()
        val channel = OkHttpChannelBuilder.forAddress("127.0.0.1", server.port).usePlaintext().build()
        try {
            runBlocking { withTimeout(60.seconds) { Stipend(channel, { "token" }, retries = 2).use { test(it) } } }
            assertEquals(false, channel.isShutdown)
        } finally {
            channel.shutdownNow()
            server.shutdownNow()
        }
    }

    @Test
    fun `a busy provider is retried under one id, so many times`() = scripted({
        emit(start)
        throw refusal("PROVIDER_BUSY")
    }) { client ->
        assertEquals(ErrorReason.ERROR_REASON_PROVIDER_BUSY, assertFailsWith<Refusal> { client.ask(question("hi")).collect() }.reason)
        assertEquals(List(3) { asked[0] }, asked)
        assertTrue(asked[0].requestId.isNotEmpty())
        assertEquals(30, asked[0].wait.seconds)
    }

    @Test
    fun `nothing is retried after output`() = scripted({
        emit(askResponse { textDelta = delta { text = "Hello" } })
        throw refusal("SHUTTING_DOWN")
    }) { client ->
        assertFailsWith<Refusal> { client.ask(question("hi")).collect() }
        assertEquals(1, asked.size)
    }

    @Test
    fun `a long wait is left to the app`() = scripted({ throw refusal("PROVIDER_BUSY", 31) }) { client ->
        assertEquals(31.seconds, assertFailsWith<Refusal> { client.ask(question("hi")).collect() }.retryAfter)
        assertEquals(1, asked.size)
    }

    @Test
    fun `an unknown reason keeps its name`() = scripted({ throw refusal("NEWER") }) { client ->
        val refusal = assertFailsWith<Refusal> { client.ask(question("hi")).collect() }
        assertEquals(ErrorReason.UNRECOGNIZED to "NEWER", refusal.reason to refusal.rawReason)
        assertEquals(1, asked.size)
    }

    @Test
    fun `a stream that ends without finished is lost`() = scripted({ emit(start) }) { client ->
        assertEquals("q", assertFailsWith<ConnectionLost> { client.ask(question("hi")).collect() }.questionId)
        assertEquals(1, asked.size)
    }

    @Test
    fun `a break after finished is no error`() = scripted({
        emit(start)
        emit(finish(Stop.STOP_END))
        throw Status.UNAVAILABLE.asException()
    }) { client ->
        assertTrue(client.ask(question("hi")).toList().last().hasFinished())
    }

    @Test
    fun `the collector's own error is not retried`() = scripted({ emit(start) }) { client ->
        val own = Refusal("PROVIDER_BUSY", Status.Code.UNAVAILABLE, "From another call.")
        assertSame(own, assertFailsWith<Refusal> { client.ask(question("hi")).collect { throw own } })
        assertEquals(1, asked.size)
    }

    @Test
    fun `a cancellation reaches the server`() {
        val cancelled = CompletableDeferred<Throwable?>()
        scripted({ cancelled.complete(runCatching { emit(start).let { awaitCancellation() } }.exceptionOrNull()) }) { client ->
            client.ask(question("hi")).first()
            assertTrue(cancelled.await() is CancellationException)
        }
    }

    @Test
    fun `a unary call is retried under one id, and takes a large reply`() = scripted({}) { client ->
        assertEquals(5 shl 20, client.embed(embedRequest {}).assistant.length)
        assertEquals(List(2) { embedded[0] }, embedded)
        assertTrue(embedded[0].requestId.isNotEmpty() && embedded[0].hasWait())
    }

    @Test
    fun `faulty calls get errors, and answered ones are skipped`() = scripted({
        val calls = message {
            role = Role.ROLE_ASSISTANT
            for ((id, tool) in listOf("answered" to "clock", "unknown" to "other", "bad" to "clock", "good" to "clock")) {
                val call = toolCall {
                    callId = id
                    name = tool
                    badInput = id == "bad"
                }
                parts += part { toolCall = call }
            }
        }
        val answered = userMessage(listOf(part { toolResult = toolResult { callId = "answered" } }))
        emit(if (asked.size == 1) finish(Stop.STOP_TOOL_CALLS, calls, answered) else finish(Stop.STOP_REFUSAL))
    }) { client ->
        var runs = 0
        val chat = client.chat(tools = listOf(AppTool("clock", "", "{}") { "${++runs}" }))
        chat.send("hi").collect()
        val results = asked[1].messagesList.last().partsList.map { it.toolResult.callId to it.toolResult.isError }
        assertEquals(listOf("unknown" to true, "bad" to true, "good" to false), results)
        assertEquals(1, runs)
        assertEquals(emptyList(), chat.history)
    }
}
