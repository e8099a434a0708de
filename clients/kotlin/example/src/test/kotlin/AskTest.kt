import com.google.protobuf.ByteString
import io.grpc.Status
import kotlinx.coroutines.delay
import kotlinx.coroutines.flow.onEach
import kotlinx.coroutines.flow.toList
import stipend.client.ConnectionLost
import stipend.client.Refusal
import stipend.v1.AskResponse
import stipend.v1.AssistantGrpcKt
import stipend.v1.ErrorReason
import stipend.v1.copy
import stipend.v1.embedRequest
import stipend.v1.inlineFile
import stipend.v1.listModesRequest
import stipend.v1.transcribeRequest
import java.time.LocalTime
import java.time.ZoneOffset
import java.util.Base64
import kotlin.test.Test
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertFalse
import kotlin.test.assertNotNull
import kotlin.test.assertNull
import kotlin.test.assertTrue
import kotlin.time.Duration.Companion.seconds

class AskTest {
    @Test
    fun `each collection is answered and charged`() = staged {
        val answer = client.ask(question("hi"))
        repeat(2) {
            val events = answer.toList()
            assertTrue(events.first().hasStarted())
            assertEquals("You said: hi", events.text())
            assertEquals(450, events.last().finished.costMicros)
        }
        assertEquals(2, charged())
    }

    @Test
    fun `the app's request id is kept`() = staged {
        val answer = client.ask(question("hi").copy { requestId = "mine" })
        val id = answer.toList().first().started.questionId
        val refusal = assertFailsWith<Refusal> { answer.toList() }
        assertEquals(ErrorReason.ERROR_REASON_ALREADY_ASKED, refusal.reason)
        assertEquals(id, refusal.metadata["question_id"])
    }

    @Test
    fun `a refusal has its limit and reset time`() = staged {
        stage("use-up", subject)
        val refusal = assertFailsWith<Refusal> { client.ask(question("hi")).toList() }
        assertEquals(ErrorReason.ERROR_REASON_LIMIT_REACHED, refusal.reason)
        assertEquals(Status.Code.RESOURCE_EXHAUSTED, refusal.code)
        assertEquals("daily_cost_micros" to "person", refusal.limit to refusal.scope)
        assertEquals(LocalTime.MIDNIGHT, assertNotNull(refusal.resetsAt).atOffset(ZoneOffset.UTC).toLocalTime())
    }

    @Test
    fun `unary calls are answered or refused`() = staged {
        assertEquals("notes", client.call(AssistantGrpcKt.listModesMethod, listModesRequest {}).getModes(0).name)
        val embed = embedRequest {
            assistant = "claude"
            inputs += "hi"
        }
        assertEquals(ErrorReason.ERROR_REASON_NOT_SUPPORTED, assertFailsWith<Refusal> { client.embed(embed) }.reason)
        assertEquals(3, client.embed(embed.copy { assistant = "vectors" }).getEmbeddings(0).valuesCount)
        val recording = inlineFile {
            mediaType = "audio/wav"
            data = ByteString.copyFrom(Base64.getDecoder().decode(stage("recording")))
        }
        assertEquals("Hello", client.transcribe(transcribeRequest { audio = recording }).text)
        client.close()
        assertFailsWith<IllegalStateException> { client.offered() }
    }

    @Test
    fun `an expired token is refreshed`() = staged {
        val asked = mutableListOf<Boolean>()
        val client = connect { refresh -> stage(if (refresh) "token" else "expired-token", subject).also { asked += refresh } }
        assertEquals("You said: hi", client.ask(question("hi")).toList().text())
        assertEquals(1, client.offered().assistantsCount)
        assertEquals(listOf(false, true, false, true), asked)
    }

    @Test
    fun `a token is refreshed only once`() = staged {
        val asked = mutableListOf<Boolean>()
        val client = connect { refresh -> stage("expired-token", subject).also { asked += refresh } }
        assertEquals(ErrorReason.ERROR_REASON_INVALID_TOKEN, assertFailsWith<Refusal> { client.ask(question("hi")).toList() }.reason)
        assertEquals(ErrorReason.ERROR_REASON_INVALID_TOKEN, assertFailsWith<Refusal> { client.offered() }.reason)
        assertEquals(listOf(false, true, false, true), asked)
    }

    @Test
    fun `a broken answer gives its events and then its error`() = staged {
        val events = mutableListOf<AskResponse>()
        val refusal = assertFailsWith<Refusal> { client.ask(question(words("break"))).onEach { delay(200) }.toList(events) }
        assertEquals(ErrorReason.ERROR_REASON_PROVIDER_FAILED, refusal.reason)
        assertTrue(events.last().hasUnfinished())
        assertEquals("1", stage("requests", words("break")))
    }

    @Test
    fun `a cut in mid-answer is charged once`() = staged {
        var id = ""
        val lost = assertFailsWith<ConnectionLost> {
            client.ask(question(words("hold"))).collect {
                if (it.hasStarted()) id = it.started.questionId
                if (it.hasTextDelta()) listOf("cut", "restore").forEach(::stage)
            }
        }
        stage("release", words("hold"))
        assertEquals(id, lost.questionId)
        assertEquals(1, charged())
        assertEquals("1", stage("requests", words("hold")))
    }

    @Test
    fun `a silent connection is lost and not used again`() = staged {
        val client = connect(silence = 3.seconds, retries = 0)
        val lost = assertFailsWith<ConnectionLost> {
            client.ask(question(words("hold"))).collect { if (it.hasTextDelta()) stage("silence") }
        }
        assertNotNull(lost.questionId)
        stage("release", words("hold"))
        stage("restore")
        assertEquals("You said: hi", client.ask(question("hi")).toList().text())

        stage("silence")
        assertNull(assertFailsWith<ConnectionLost> { client.offered() }.questionId)
        stage("restore")
        assertEquals(1, client.offered().assistantsCount)
    }

    @Test
    fun `a slow collector is no silence, and sees no heartbeats`() = staged {
        val events = connect(silence = 3.seconds).ask(question(words("hold"))).onEach {
            if (it.hasStarted()) {
                delay(4.seconds)
                stage("release", words("hold"))
            }
        }.toList()
        assertEquals("Hello, world", events.text())
        assertFalse(events.any { it.hasHeartbeat() })
    }

    @Test
    fun `a question outlasts a replica's restart`() = staged {
        var attempts = 0
        val client = connect { token.also { if (++attempts == 2) stage("start") } }
        stage("kill")
        assertEquals("You said: hi", client.ask(question("hi")).toList().text())
        assertEquals(2, attempts)
        assertEquals(1, charged())
    }
}
