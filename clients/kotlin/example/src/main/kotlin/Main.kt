import stipend.client.Stipend
import stipend.client.StipendException
import stipend.v1.askRequest
import kotlin.system.exitProcess

/** Asks the person's first assistant what the arguments say, once they have agreed to its provider. */
suspend fun main(args: Array<String>) {
    val address = System.getenv("STIPEND_ADDR") ?: quit("Set STIPEND_ADDR.")
    val token = System.getenv("STIPEND_TOKEN") ?: quit("Set STIPEND_TOKEN.")
    val local = address.substringBeforeLast(':') in setOf("127.0.0.1", "localhost", "[::1]")
    try {
        Stipend(address, token = { token }, plaintext = local).use { client ->
            val offer = client.offered().assistantsList.firstOrNull() ?: quit("You have no assistant.")
            if (!offer.hasAgreedAt()) {
                println("What you ask ${offer.name} goes to ${offer.provider} at ${offer.host}, under a pseudonym. ${offer.privacyUrl}")
                print("Do you agree? [y/N] ")
                if (!readlnOrNull()?.trim().equals("y", ignoreCase = true)) quit("Nothing was sent.")
                client.agree(offer)
            }
            val chat = client.chat(askRequest { assistant = offer.id })
            chat.send(args.joinToString(" ").ifEmpty { "Hello" }).collect { print(it.textDelta.text) }
            println()
        }
    } catch (e: StipendException) {
        quit(e.message)
    }
}

private fun quit(why: String): Nothing {
    System.err.println(why)
    exitProcess(1)
}
