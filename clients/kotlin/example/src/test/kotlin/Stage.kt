import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.runBlocking
import kotlinx.coroutines.withTimeout
import stipend.client.Stipend
import stipend.client.userMessage
import stipend.v1.AskResponse
import stipend.v1.Event
import stipend.v1.Message
import stipend.v1.askRequest
import java.net.URI
import java.net.URLEncoder
import java.util.UUID
import kotlin.time.Duration
import kotlin.time.Duration.Companion.seconds

val address: String = checkNotNull(System.getenv("STIPEND_ADDR")) { "Run these tests by go test -tags clients ./test/sdk." }

/** Works one of the controls of test/stage. */
fun stage(control: String, argument: String = ""): String =
    URI("${System.getenv("STAGE_URL")}/$control?${URLEncoder.encode(argument, "UTF-8")}").toURL().readText()

/** A test with a new person, who has agreed. */
fun staged(test: suspend Person.() -> Unit): Unit = runBlocking {
    val person = Person(this)
    try {
        withTimeout(90.seconds) {
            person.client.agree(person.client.offered().getAssistants(0))
            person.test()
        }
    } finally {
        person.close()
        stage("restore")
    }
}

class Person(scope: CoroutineScope) : CoroutineScope by scope {
    val subject = UUID.randomUUID().toString()
    val token = stage("token", subject)
    private val clients = mutableListOf<Stipend>()
    val client = connect()

    fun connect(silence: Duration = 60.seconds, retries: Int = 5, token: suspend (Boolean) -> String = { this.token }) =
        Stipend(address, token, wait = 1.seconds, silence = silence, retries = retries, plaintext = true).also { clients += it }

    /** Words for the fake model that no other test uses. */
    fun words(verb: String) = "$verb $subject"

    fun charged() = stage("charged", subject).toInt()

    fun close() = clients.forEach { it.close() }
}

fun question(words: String) = askRequest { messages += userMessage(words) }

@JvmName("answerText")
fun List<AskResponse>.text() = joinToString("") { it.textDelta.text }

@JvmName("eventText")
fun List<Event>.text() = joinToString("") { it.textDelta.text }

/** Each turn as its role and the kinds of its parts. */
fun List<Message>.outline() = map { turn ->
    "${turn.role.name.removePrefix("ROLE_")} ${turn.partsList.joinToString(" ") { it.kindCase.name }}".lowercase()
}
